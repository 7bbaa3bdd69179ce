"""Whole studies, through the command line. A peer that would take hours is timed on a sample."""

import numpy as np

from benchmarks import stages
from benchmarks.timing import both_levels, command, report, seconds, through_python
from bids_encoding import run_participant
from bids_encoding.brain.grids import VolumeGrid
from bids_encoding.simulate.brains import noise
from bids_encoding.simulate.dataset import SPACE, SimulatedDataset
from bids_encoding.simulate.story import write_transcript


def small(inputs):
    """The 31 real pieman tables with the default options but no shifts, from nothing."""
    raw, folder = inputs.data / "pieman", inputs.fresh("small")
    options = {"derivatives": raw / "derivatives/parcellated", "null_shifts": 0}
    ours, note = both_levels(raw, folder / "output", **options)
    api = through_python(raw, folder / "api", **options)
    story, rows = inputs.story("pieman"), np.arange(20, 280)
    series = noise(len(rows), 31 * 293, inputs.rng).astype(np.float32)
    theirs = 5 * min(stages.sample_back_ends(stages.bands_of(story), rows, series).values())
    theirs += stages.loop_seconds(story, step=4) + stages.lookback_seconds(story)
    report("A small study, both levels", ours, theirs, f"{note}; Python API {api:.0f} s")


def voxelwise(inputs):
    """80,000 voxels, ten stories of 300 volumes held out whole, and 3,072 columns."""
    folder, grid = inputs.fresh("voxelwise"), VolumeGrid((50, 40, 40), np.eye(4))
    dataset, stories = SimulatedDataset(folder / "bids"), [f"story{i}" for i in range(10)]
    for seed, story in enumerate(stories):
        length = write_transcript(dataset.root / f"stimuli/{story}.csv", seed, tellings=2)
        np.save(folder / f"{story}.npy", noise(int(length / 1.5), 768, inputs.rng))
        dataset.add_events(run := f"sub-01_task-{story}", story, 0)
        image = grid.image(inputs.rng.standard_normal((grid.size, 320), np.float32))
        image.header.set_zooms((1, 1, 1, 1.5))
        stem = dataset.derivative("fmriprep", run)
        stem.parent.mkdir(parents=True, exist_ok=True)
        image.to_filename(f"{stem}_space-{SPACE}_desc-clean_bold.nii")
    options = {"atlas": "none", "across_stories": True, "span": [30, 480], "null_shifts": 0}
    options |= {
        "features": "none",
        "analyses": "none",
        "feature_file": f"own={folder}/{{story}}.npy",
    }
    ours, peak = command(dataset.root, folder / "output", "participant", **options)
    api = seconds(lambda: run_participant(dataset.root, folder / "api", **options))

    # One outer fold, with 10 candidates and no voxels to speak of, and then with all and 4,000.
    rows, bands = (
        np.arange(3000),
        [noise(3000, w, inputs.rng).astype(np.float32) for w in (768, 1, 2, 40)],
    )
    series = noise(3000, 4000, inputs.rng).astype(np.float32)
    fixed = 10 * stages.solver_seconds(bands, rows, series[:, :100], 1, stages.CANDIDATES[:10])
    sample = stages.solver_seconds(bands, rows, series, 1)
    report(
        "Voxelwise", ours, fixed + 20 * (sample - fixed), f"{peak:.2f} GB; Python API {api:.0f} s"
    )
