"""The functions of the Python API."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bids_encoding.config import load_settings
from bids_encoding.dataset.formats import read_transcript
from bids_encoding.dataset.timeline import Timeline, split_offset
from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Store
from bids_encoding.errors import NothingSelectedError, UsageError, listing
from bids_encoding.features.nuisance import NUISANCE_BANDS
from bids_encoding.names import parse_name
from bids_encoding.settings import FEATURE_SETS, Settings
from bids_encoding.workflows.products import NUISANCE, feature_set
from bids_encoding.workflows.resources import available_threads
from bids_encoding.workflows.stories import Story
from bids_encoding.workflows.toolkit import Toolkit

AnyPath = str | PathLike[str]


def run_participant(bids_dir: AnyPath, output_dir: AnyPath, **options: Any) -> None:
    """Run the participant level. Options are those of the command line, with underscores.

    Raises:
        EncodingError: With the message and the `exit_code` that the command would give.
    """
    from bids_encoding.workflows.participant import participant_level

    with _job(bids_dir, output_dir, options) as settings:
        participant_level(settings)


def run_group(bids_dir: AnyPath, output_dir: AnyPath, **options: Any) -> Path:
    """Run the group level, and return the path of its report."""
    from bids_encoding.workflows.group import group_level

    with _job(bids_dir, output_dir, options) as settings:
        group_level(settings)
    return Path(output_dir) / "group.html"


def story_features(
    transcript: AnyPath,
    tr: float,
    *,
    features: Sequence[str] = FEATURE_SETS,
    offset: float = 0.0,
    **options: Any,
) -> dict[str, np.ndarray]:
    """Compute a transcript's features, and write nothing.

    Args:
        transcript: A file in any of the transcript formats.
        tr: The repetition time, in seconds.
        features: The sets to compute.
        offset: Scan time minus story time. Only its phase within a volume matters here.
        **options: Options of the command line, such as `language_model` and `resampling`.

    Returns:
        [volume, ...] arrays of the sets, and of the nuisance bands `silence`, `counts` and
        `phonemes`. Row 0 holds the stimulus's time 0.
    """
    if not tr > 0:
        raise UsageError(f"tr is {tr}; give a positive number of seconds.")
    # The settings want two folders, and these are never touched.
    with _job("in", "out", {**options, "features": features, "analyses": "none"}) as settings:
        path = Path(transcript)
        timeline = Timeline(read_transcript(path), tr, split_offset(offset, tr)[1])
        story = Story(path.stem, timeline, Toolkit(settings), store=None)
        sets = {name: feature_set(name, settings).values(story) for name in settings.feature_sets}
        return sets | {name: story[NUISANCE][name] for name in NUISANCE_BANDS}


def load_results(
    output_dir: AnyPath,
    desc: str,
    suffix: str = "statmap",
    *,
    level: str = "group",
    **entities: str,
) -> pd.DataFrame:
    """Load one kind of table.

    Args:
        output_dir: The output folder.
        desc: Such as `transformations`, `heads` or `pca`.
        suffix: Such as `statmap`, `rois` or `components`.
        level: `group`, or `participant` for the tables of all runs, stacked.
        **entities: Filters, such as `sub="01"` or `stim="pieman"`. Without `stim`, the group's
            table is the one over all stories.

    Returns:
        The table. Where tables are stacked, their entities are its first columns.
    """
    if level not in ("group", "participant"):
        raise UsageError(f"level is {level!r}, not 'group' or 'participant'.")
    store = Store(Path(output_dir))
    records = store.group_records() if level == "group" else store.records()
    found = {
        path: own
        for record in records
        if (path := record.file(suffix, desc))
        and path.suffix == ".tsv"
        and entities.items() <= (own := parse_name(path.name)[0]).items()
        and (level != "group" or "stim" not in own or {"stim", "task"} & set(entities))
    }
    if not found:
        kinds = sorted(
            {
                "_".join(name.split("_")[-2:])
                for r in records
                for name in r["Files"]
                if name.endswith(".tsv")
            }
        )
        raise NothingSelectedError(
            f"{output_dir} has no {level} table desc-{desc}_{suffix}.tsv with "
            f"{entities or 'any entities'}. It has {listing(kinds, 40)}."
        )
    if level == "group" and len(found) == 1:
        return files.read_table(*found)
    labels = [
        key for key in dict.fromkeys(key for own in found.values() for key in own) if key != "desc"
    ]
    tables = {
        tuple(own.get(key) for key in labels): files.read_table(path) for path, own in found.items()
    }
    return pd.concat(tables, names=labels).reset_index(labels).reset_index(drop=True)


@contextmanager
def _job(bids_dir: AnyPath, output_dir: AnyPath, options: dict[str, Any]) -> Iterator[Settings]:
    settings = load_settings(
        {"bids_dir": Path(bids_dir), "output_dir": Path(output_dir), **options}
    )
    with threadpool_limits(available_threads(settings)):
        yield settings
