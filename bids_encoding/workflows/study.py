"""The participants' stored results, checked against each other and sorted into samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bids_encoding.dataset.exclusions import read_exclusions
from bids_encoding.dataset.runs import is_selected
from bids_encoding.derivatives.fitted import Fitted, load_fitted
from bids_encoding.derivatives.store import Store
from bids_encoding.errors import DataError, NothingSelectedError, UsageError
from bids_encoding.features.model_source import model_label
from bids_encoding.names import SPACE_ENTITIES, pick
from bids_encoding.settings import Settings, flag


@dataclass(frozen=True)
class Study:
    """Results in one space and atlas, for one language model, all made with the same settings."""

    entities: Mapping[str, str]
    fitted: Sequence[Fitted]
    settings: Mapping[str, Any]
    versions: Mapping[str, Any]


def load_studies(store: Store, settings: Settings) -> list[Study]:
    """Return the selected results, one study for each space, atlas and language model."""
    exclusions, left_out = read_exclusions(settings.exclude), store.left_out()
    by_study = defaultdict(list)
    for one in load_fitted(store.records(), left_out):
        wanted = "language_model" not in settings.model_fields_set or (
            one.entities["model"] == model_label(settings.language_model)
        )
        if wanted and is_selected(one.entities, settings) and one.entities not in exclusions:
            by_study[tuple(pick(one.entities, (*SPACE_ENTITIES, "model")).items())].append(one)
    if not by_study:
        raise NothingSelectedError(
            f"{store.root} has no participant results that match the selection. "
            "Run the participant level first."
        )
    return [_study(dict(entities), fitted, settings) for entities, fitted in by_study.items()]


def _study(entities: dict[str, str], fitted: list[Fitted], settings: Settings) -> Study:
    merged: dict[str, dict[str, Any]] = {"Settings": {}, "Versions": {}}
    origins: dict[tuple[str, str], Path] = {}
    for one in fitted:
        for record in (one.series, *one.steps.values()):
            stale = (
                record is not one.series
                and record["Inputs"]["Series"] != one.series["SeriesDigest"]
            )
            if stale or not record.is_whole:
                raise DataError(
                    f"The result {record.path} is out of date or incomplete. Run the "
                    f"participant level again for sub-{one.person}."
                )
            for kind, known in merged.items():
                for name, value in record[kind].items():
                    origin = origins.setdefault((kind, name), record.path)
                    if known.setdefault(name, value) != value:
                        raise DataError(
                            "Results made with different settings or inputs cannot be mixed: "
                            f"{name} is {known[name]} in {origin}, and {value} in {record.path}. "
                            "Run the participant level again for the odd ones, with --overwrite."
                        )
    for name, value in settings.recorded(
        settings.model_fields_set & set(merged["Settings"])
    ).items():
        if value != merged["Settings"][name]:
            raise UsageError(
                f"{flag(name)} is {value}, but the results were made with "
                f"{merged['Settings'][name]}. The group level takes its settings from "
                "them, so leave the option out."
            )
    return Study(entities, fitted, merged["Settings"], merged["Versions"])
