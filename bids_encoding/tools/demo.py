"""A simulated study, taken through both levels."""

import logging
from pathlib import Path

import numpy as np

from bids_encoding import api
from bids_encoding.dataset.formats import read_transcript
from bids_encoding.dataset.timeline import Timeline
from bids_encoding.derivatives import files
from bids_encoding.derivatives.description import describe_dataset
from bids_encoding.derivatives.store import Store
from bids_encoding.settings import Settings, make_settings
from bids_encoding.simulate.brains import coarse_atlas, noise, planted_response, respond
from bids_encoding.simulate.dataset import SimulatedDataset
from bids_encoding.simulate.story import write_transcript
from bids_encoding.tools.fetch import fetch_pipeline
from bids_encoding.workflows.products import NUISANCE, TRANSFORMER, head_names
from bids_encoding.workflows.stories import Story
from bids_encoding.workflows.toolkit import Toolkit

logger = logging.getLogger(__name__)

STORY, N_SUBJECTS, ONSET_VOLUMES = "ferry", 10, 4
NOISE = 0.6
# As in a real brain, these follow the rate of speech, and more strongly than any head is followed.
AUDITORY = ("LH_HG", "RH_HG")
PLANTED = {
    "L04H07": ("PostTemp", "AntTemp"),
    "L12H11": ("AngG", "IFG", "IFGorb", "MFG"),
}


def run_demo(folder: Path) -> Path:
    """Simulate the dataset unless it is there, run both levels, and return the report's path."""
    bids_dir, output_dir = folder / "bids", folder / "output"
    pipeline = fetch_pipeline(Settings.model_fields["spacy_pipeline"].default, folder / "spacy")
    dataset = SimulatedDataset(bids_dir)
    atlas = dataset.add_atlas(coarse_atlas())
    if not (bids_dir / "sourcedata" / "planted.json").exists():
        _simulate(dataset, output_dir)
    api.run_participant(bids_dir, output_dir, atlas=atlas, spacy_pipeline=pipeline)
    return api.run_group(bids_dir, output_dir)


def _simulate(dataset: SimulatedDataset, output_dir: Path) -> None:
    logger.info("Simulating %d participants in %s", N_SUBJECTS, dataset.root)
    transcript = dataset.root / "stimuli" / STORY / "align.csv"
    n_volumes = int(write_transcript(transcript) / dataset.tr) + 2 * ONSET_VOLUMES
    # The features that drive the signal are stored where the participant level will find them.
    describe_dataset(output_dir, {})
    tools = Toolkit(make_settings({"bids_dir": dataset.root, "output_dir": output_dir}))
    story = Story(
        STORY, Timeline(read_transcript(transcript), dataset.tr), tools, Store(output_dir)
    )
    heads = story[TRANSFORMER]["transformations"]
    heads = np.pad(
        heads.reshape(len(heads), -1, heads.shape[-1]), [(ONSET_VOLUMES, 0), (0, 0), (0, 0)]
    )

    rng, atlas = np.random.default_rng(0), coarse_atlas()
    names = list(atlas.names or ())
    planted = {
        head: [f"{side}_{roi}" for side in ("LH", "RH") for roi in rois]
        for head, rois in PLANTED.items()
    }
    signal = np.zeros((n_volumes, len(names)))
    for head, parcels in planted.items():
        features = heads[:, head_names(story).index(head)]
        response = planted_response(features, n_volumes)
        signal[:, [names.index(name) for name in parcels]] = response[:, None]
    rate = np.pad(story[NUISANCE]["counts"][:, 0], (ONSET_VOLUMES, 0))
    signal[:, [names.index(name) for name in AUDITORY]] = 1.5 * respond(rate, n_volumes)[:, None]
    for number in range(1, N_SUBJECTS + 1):
        run = f"sub-{number:02d}_task-{STORY}"
        dataset.add_events(run, STORY, ONSET_VOLUMES * dataset.tr)
        dataset.add_image(run, signal + NOISE * noise(*signal.shape, rng), atlas, rng)
    files.write_json(dataset.root / "sourcedata" / "planted.json", planted)
