"""Whole studies, through the command line. A peer that would take hours is timed on a sample."""

import os

import numpy as np

import bids_encoding
from benchmarks import stages
from benchmarks.inputs import N_PARCELS
from benchmarks.timing import THREADS, command, report, seconds
from bids_encoding.brain.grids import VolumeGrid
from bids_encoding.derivatives import files
from bids_encoding.simulate.brains import noise
from bids_encoding.simulate.dataset import SPACE, SimulatedDataset
from bids_encoding.simulate.story import write_transcript
from bids_encoding.workflows.products import DECODING, SYNTAX

# The paper's two samples: each story's listeners, volumes and onset. One person heard both.
PAPER = {"black": (range(45), 550, 12), "slumlordreach": (range(44, 62), 1205, 4.5)}


def small(inputs):
    """The 31 real pieman tables with the default options but no shifts, from nothing."""
    raw, folder = inputs.data / "pieman", inputs.fresh("small")
    options = {"derivatives": raw / "derivatives/parcellated", "null_shifts": 0}
    levels = ("participant", "group")
    ours = sum(command(raw, folder / "output", level, **options)[0] for level in levels)
    api = seconds(lambda: bids_encoding.run_participant(raw, folder / "api", **options))
    api += seconds(lambda: bids_encoding.run_group(raw, folder / "api"))
    story, rows = inputs.story("pieman"), np.arange(20, 280)
    series = noise(len(rows), 31 * 293, inputs.rng).astype(np.float32)
    theirs = 5 * stages.solver_seconds(stages.bands_of(story), rows, series, n_folds=1)
    theirs += stages.loop_seconds(story, step=4) + stages.lookback_seconds(story)
    report("A small study, both levels", ours, theirs, f"{api:.2f} s through the Python API")


def link_images(inputs, dataset, story):
    """Give a story's listeners one image under many names, and each their own confounds."""
    people, n_volumes, onset = PAPER[story]
    for run in (f"sub-{person:03d}_task-{story}" for person in people):
        dataset.add_events(run, story, onset)
        stem = dataset.derivative("fmriprep", run)
        dataset.add_confounds(stem, n_volumes, inputs.rng)
        for path, ending in zip(
            inputs.image(n_volumes), ("preproc_bold", "brain_mask"), strict=True
        ):
            os.link(path, f"{stem}_space-{SPACE}_desc-{ending}.nii.gz")


def peer_seconds(inputs, name):
    """Estimate the peers' time for one story of the paper-sized study, by stage."""
    story, (people, n_volumes, _) = inputs.story(name), PAPER[name]
    rows, bands = story.timeline.modelled(4, 15), stages.bands_of(story)

    def one_fit(n_subjects):
        series = noise(len(rows), n_subjects * N_PARCELS, inputs.rng).astype(np.float32)
        return stages.solver_seconds(bands, rows, series, n_folds=1)

    # Five sets, the untrained model and 24 layers; then the dependencies' heads and predictors.
    heads = {*np.nanargmax(story[DECODING]["accuracy"], axis=0)}
    n_fits = 30 + len(heads) + 9 + 2 * len(story[SYNTAX]["decoded"])
    two, six = one_fit(2), one_fit(6)
    image = stages.parcellation_cost(inputs, 550, ours=False)[0] * n_volumes / 550
    return {
        "parcellation": len(people) * image / THREADS,
        "features": 2 * stages.loop_seconds(story, step=10) + stages.lookback_seconds(story),
        "fits": n_fits * (two + (six - two) * (len(people) - 2) / 4),
        "decoding": 3 * stages.sklearn_seconds(story, 4)[0],
    }


def paper(inputs):
    """62 people, the paper's two transcripts, 1,000 parcels and `--analyses all`, from nothing."""
    folder = inputs.fresh("paper")
    dataset = SimulatedDataset(folder / "bids")
    for story in PAPER:
        link_images(inputs, dataset, story)
    options = {"transcripts": inputs.transcripts, "analyses": "all", "null_shifts": 0}
    ours = 0
    for level in ("participant", "group"):
        time, peak = command(dataset.root, folder / "output", level, **options)
        report(f"The paper-sized study, {level}", time, note=f"{peak:.2f} GB")
        ours += time
    for path in folder.glob("output/features/*.npz"):
        files.copy(path, inputs.cache / "features" / path.name)
    by_story = [peer_seconds(inputs, story) for story in PAPER]
    theirs = {stage: round(sum(story[stage] for story in by_story)) for stage in by_story[0]}
    report("The paper-sized study", ours, sum(theirs.values()), f"the peers by stage: {theirs}")
    decoding = logged_seconds(folder / "output.log", "computing decoding")
    report("Without decoding", ours - decoding, sum(theirs.values()) - theirs["decoding"])


def logged_seconds(log, phrase):
    """Add up the time from each step that a log names with this phrase to the next step."""
    steps = [line for line in log.read_text().splitlines() if "%" not in line]
    clock = [np.dot([3600, 60, 1], list(map(int, line[:8].split(":")))) for line in steps]
    return sum(np.diff(clock)[[phrase in line for line in steps[:-1]]] % 86400)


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

    # One outer fold, with 10 candidates and no voxels to speak of, and then with all and 4,000.
    rows, bands = (
        np.arange(3000),
        [noise(3000, w, inputs.rng).astype(np.float32) for w in (768, 1, 2, 40)],
    )
    series = noise(3000, 4000, inputs.rng).astype(np.float32)
    fixed = 10 * stages.solver_seconds(bands, rows, series[:, :100], 1, stages.CANDIDATES[:10])
    sample = stages.solver_seconds(bands, rows, series, 1)
    report("Voxelwise", ours, fixed + 20 * (sample - fixed), f"{peak:.2f} GB")
