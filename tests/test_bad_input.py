"""Bad input names its file and cause, gives the right exit code, and stops no other run."""

import os
import subprocess

import nibabel as nib
import numpy as np
import pytest

from tests.studies import run


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def drop_last_rows(path):
    path.write_text("\n".join(path.read_text().split("\n")[:-6]))


def add_nan(path):
    image = nib.load(path)
    values = image.get_fdata(dtype=np.float32)
    values[3, :, :, 50] = np.nan
    image.header.set_data_dtype(np.float32)
    nib.Nifti1Image(values, image.affine, image.header).to_filename(path)


def set_header_tr(path):
    image = nib.load(path)
    image.header.set_zooms((10, 10, 10, 2))
    nib.Nifti1Image(np.asarray(image.dataobj), image.affine, image.header).to_filename(path)


def dangle(path):
    path.unlink()
    path.symlink_to("../../.git/annex/objects/absent")


def overlap_rows(path):
    path.write_text("onset\tduration\tstim_file\n0\t20\tferry.wav\n6\t200\tferry.wav\n")


BOLD, CONFOUNDS = "sub-01*bold.nii.gz", "sub-01*confounds*.tsv"


@pytest.mark.parametrize(
    ("pattern", "spoil", "code", "cause"),
    [
        (BOLD, truncate, 65, "truncated or damaged"),
        (BOLD, lambda path: path.write_text("<html>"), 65, "truncated or damaged"),
        (BOLD, add_nan, 65, "NaN or infinite"),
        (BOLD, set_header_tr, 65, "TR of 2 s in its header"),
        (BOLD, dangle, 66, "datalad get"),
        (BOLD, lambda path: path.write_text("/annex/objects/MD5E-s1"), 66, "datalad get"),
        (CONFOUNDS, drop_last_rows, 65, "has 195 volumes"),
        (CONFOUNDS, dangle, 66, "datalad get"),
        ("sub-01*events.tsv", overlap_rows, 65, "overlap in time"),
        ("sub-01*events.tsv", lambda path: path.write_text(""), 65, "is empty"),
    ],
)
def test_a_bad_run_is_left_out_and_the_others_finish(pattern, spoil, code, cause, imaged):
    spoil(path := imaged.source(pattern))
    imaged.participant().failed(code, path, cause, "1 of 2 runs were left out")
    assert imaged.scores("02")["r"].notna().any()
    assert not list(imaged.output.glob("sub-01/func/*statmap*"))
    assert cause in (imaged.output / "sub-01.html").read_text()


def test_every_fault_is_listed_before_any_work(imaged):
    set_header_tr(imaged.inputs[0])
    overlap_rows(imaged.source("sub-01*events.tsv"))
    imaged.source("sub-02*confounds*.tsv").unlink()
    imaged.participant(dry_run=True).failed(65, "in its header", "overlap in time", "confounds")
    assert not imaged.output.exists()


def test_a_dry_run_prints_the_plan_and_writes_nothing(study):
    text = study.participant(dry_run=True).succeeded().text
    for part in ("sub-03_task-ferry", "ferry", "6.0", study.transcript, "Rough time", "GB"):
        assert str(part) in text
    assert not study.output.exists()


def scale_times(text, factor):
    rows = (line.split(",") for line in text.splitlines())
    return "".join(f"{a},{b},{float(c) * factor},{float(d) * factor}\n" for a, b, c, d in rows)


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: scale_times(text, 1000), "milliseconds"),
        (lambda text: scale_times(text, 2), "longer than the scan"),
        (lambda text: scale_times(text, 0.15), "too short"),
        (lambda text: "a,a,1,2\n" * 200_001, "the limit is 200,000"),
    ],
)
def test_a_bad_transcript(rewrite, cause, study):
    study.transcript.write_text(rewrite(study.transcript.read_text()))
    study.participant().failed(65, study.transcript, cause)


def test_oversized_files_are_refused_unread(study):
    os.truncate(study.transcript, 2**27)
    study.participant().failed(65, study.transcript, "limit of 64 MiB")
    (config := study.folder / "config.toml").write_text("#" * 2**21)
    study.participant(config_file=config).failed(65, config, "limit of 1 MiB")


def test_an_atlas_in_another_space_or_elsewhere(imaged):
    image = nib.load(imaged.options["atlas"])
    image.to_filename(other := imaged.folder / "space-MNI152NLin6Asym_dseg.nii.gz")
    imaged.participant(atlas=other).failed(65, other, "is in the space MNI152NLin6Asym")
    affine = image.affine + np.eye(4, k=3) * 1000
    nib.Nifti1Image(np.asarray(image.dataobj), affine).to_filename(far := imaged.folder / "far.nii")
    imaged.participant(atlas=far).failed(65, far, "do not overlap")


def test_confused_folders(imaged):
    fmriprep = imaged.bids / "derivatives" / "fmriprep"
    imaged.participant(derivatives=imaged.bids).failed(66, "Searched", "*_events.tsv")
    run(fmriprep, imaged.output, "participant").failed(66, "--derivatives")
    imaged.participant(output=fmriprep).failed(73, "holds another dataset")
    imaged.participant(output=imaged.bids).failed(64, "must not be BIDS_DIR")
    (imaged.folder / "file").touch()
    imaged.participant(output=imaged.folder / "file" / "out").failed(73, "cannot be created")


def test_a_model_that_is_not_cached_while_offline(study):
    done = subprocess.run(
        study.command(language_model="google-bert/bert-base-uncased"),
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(study.folder / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 66
    assert "bids-encoding-tools fetch" in done.stderr
    assert "Traceback" not in done.stderr


def test_memory_and_devices_are_checked_first(study):
    study.participant(mem="100M").failed(64, "GB of memory", "--mem")
    study.participant(device="cuda:99").failed(64, "GPUs")
    study.participant(layers=4).failed(65, "has 3 layers")
    assert not study.output.exists()


def test_the_group_needs_two_people_and_one_set_of_settings(study):
    study.group().failed(66, "participant level first")
    study.participant(participant_label="01").succeeded()
    study.group().failed(65, "ISC needs at least two")
    study.participant(participant_label="02", folds=4).succeeded()
    study.group().failed(65, "cannot be mixed", "folds")


def test_the_group_states_its_n_and_what_was_left_out(study):
    study.participant().succeeded()
    dangle(study.inputs[2])
    study.participant().failed(66, study.inputs[2])
    study.group().succeeded()
    assert set(study.summary("transformations")["n"]) == {2}
    assert "sub-03_task-ferry" in (study.output / "group.html").read_text()
