"""GIFTI and CIFTI input with real atlases, from the files to the maps."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiLabel

from bids_encoding.brain.images import read_cifti
from tests.studies import N_VOLUMES


def surface_study(study):
    """Return the stem of each run's derivatives. The tables' folder serves as fMRIPrep's."""
    for table in study.with_tables(2).inputs:
        table.unlink()
        yield str(table).partition("_space-")[0]
    study.options["confounds"] = "none"


def add_gifti(study, ending="_bold.func.gii"):
    for stem in surface_study(study):
        values = study.rng.standard_normal((2, N_VOLUMES, 10242), np.float32)
        for side, own in zip("LR", values, strict=True):
            arrays = [GiftiDataArray(row, encoding="B64BIN") for row in own]
            GiftiImage(darrays=arrays).to_filename(f"{stem}_space-fsaverage5_hemi-{side}{ending}")
    return values


def as_label_gifti(annot, path):
    keys, _, names = nib.freesurfer.read_annot(annot)
    image = GiftiImage(darrays=[GiftiDataArray(keys.astype(np.int32), "NIFTI_INTENT_LABEL")])
    for key, name in enumerate(names):
        image.labeltable.labels.append(GiftiLabel(key))
        image.labeltable.labels[-1].label = name.decode()
    image.to_filename(path)


@pytest.mark.parametrize(("kind", "ending"), [("annot", "_bold.func.gii"), ("gii", ".func.gii")])
def test_gifti_series_equal_a_plain_average(kind, ending, empty, data):
    values = add_gifti(empty, ending)
    annots = [data / f"atlases/fsaverage5/{side}h.schaefer-100_mics.annot" for side in "lr"]
    atlas = annots[0]
    if kind == "gii":
        for side, annot in zip("LR", annots, strict=True):
            as_label_gifti(annot, atlas := empty.folder / f"hemi-{side}_atlas-Own_dseg.label.gii")
    empty.participant(atlas=atlas).succeeded()
    labels = [nib.freesurfer.read_annot(path)[0] for path in annots]
    expected = [values[i][:, labels[i] == k].mean(axis=1) for i in (0, 1) for k in range(1, 51)]
    np.testing.assert_allclose(empty.denoised("02").T, expected, atol=1e-6)

    empty.group().succeeded()
    right = nib.load(empty.file("group/hemi-R*transformations_stat-r_statmap.func.gii")).agg_data()
    assert right[labels[1] == 1] == pytest.approx(empty.summary("transformations")["r"][50], 1e-5)
    assert "PostTemp" in set(empty.summary("features", "rois")["roi"])


def test_cifti_series_equal_a_plain_average_and_absent_parcels_are_missing(empty, data):
    (atlas,) = (data / "atlases/fsLR").glob("*.dlabel.nii")
    grid, names, stored = read_cifti(atlas)
    # As in fMRIPrep's files, the data lack some of the atlas's vertices.
    kept = np.arange(grid.size) % 3 == 0
    labels, axes = (
        np.asarray(stored).ravel()[kept],
        (nib.cifti2.SeriesAxis(0, 1.5, N_VOLUMES), grid.axis[kept]),
    )
    for stem in surface_study(empty):
        values = empty.rng.standard_normal((N_VOLUMES, kept.sum()), np.float32)
        nib.Cifti2Image(values, axes).to_filename(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii")
    empty.participant(atlas=atlas).succeeded()
    found = empty.denoised("02")
    assert found.shape[1] == 1000
    assert found.isna().all().sum() == 1001 - len(np.unique(labels)) >= 2
    for key in np.unique(labels)[1::37]:
        expected = values[:, labels == key].mean(axis=1)
        np.testing.assert_allclose(found[names.label[0][key][0]], expected, atol=1e-6)

    empty.group().succeeded()
    image = nib.load(empty.file("group/space*transformations_stat-r_statmap.dscalar.nii"))
    first = empty.summary("transformations")["r"][0]
    assert image.get_fdata()[0, labels == 1] == pytest.approx(first, 1e-5)


def test_vertexwise_fits(empty):
    values = add_gifti(empty)
    empty.participant(atlas="none", estimator="average").succeeded()
    stored = np.load(empty.file("sub-02/func/*_timeseries.npz"))["values"]
    np.testing.assert_array_equal(stored, np.hstack(values))
    empty.group().succeeded()
    left = nib.load(empty.file("group/hemi-L*transformations_stat-r_statmap.func.gii")).agg_data()
    np.testing.assert_allclose(left, empty.summary("transformations")["r"][:10242], 1e-5)


def test_an_atlas_on_another_mesh_is_refused(empty, data):
    add_gifti(empty)
    (dlabel,) = (data / "atlases/fsLR").glob("*.dlabel.nii")
    atlas = shutil.copy(dlabel, empty.folder / "own.dlabel.nii")
    empty.participant(atlas=atlas).failed(65, atlas, "on the data's mesh")
