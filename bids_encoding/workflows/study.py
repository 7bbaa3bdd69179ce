"""The participants' stored results, checked against each other and sorted into samples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bids_encoding.dataset.exclusions import read_exclusions
from bids_encoding.dataset.runs import is_selected
from bids_encoding.derivatives.series import from_ranges
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.errors import DataError, NothingSelectedError, UsageError
from bids_encoding.features.model_source import model_label
from bids_encoding.names import RUN_ENTITIES, SPACE_ENTITIES, join_entities, pick
from bids_encoding.settings import Settings, flag


@dataclass(frozen=True, eq=False)
class Fitted:
    """The stored results of one story in one run.

    Attributes:
        steps: The record of each finished step, by its name.
    """

    series: Record
    steps: Mapping[str, Record]

    @cached_property
    def record(self) -> Record:
        """Any one of the steps' records, for what they all share."""
        return next(iter(self.steps.values()))

    @cached_property
    def entities(self) -> dict[str, str]:
        """The entities of the run, its space, the story and the model."""
        return {key: value for key, value in self.record.entities.items() if key != "desc"}

    @property
    def person(self) -> str:
        """The participant's label."""
        return self.entities["sub"]

    @property
    def story(self) -> str:
        """The story's label."""
        return self.entities["stim"]

    @property
    def run(self) -> str:
        """The run's name."""
        return join_entities(pick(self.entities, RUN_ENTITIES))

    @cached_property
    def volumes(self) -> np.ndarray:
        """The story's volumes that were modelled."""
        return from_ranges(self.record["ModelledVolumes"])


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
    for one in load_fitted(store.records()):
        wanted = "language_model" not in settings.model_fields_set or (
            one.entities["model"] == model_label(settings.language_model)
        )
        if (
            wanted
            and is_selected(one.entities, settings)
            and one.entities not in exclusions
            and one.run not in left_out
        ):
            by_study[tuple(pick(one.entities, (*SPACE_ENTITIES, "model")).items())].append(one)
    if not by_study:
        raise NothingSelectedError(
            f"{store.root} has no participant results that match the selection. "
            "Run the participant level first."
        )
    return [_study(dict(entities), fitted, settings) for entities, fitted in by_study.items()]


def load_fitted(records: Sequence[Record]) -> Iterator[Fitted]:
    """Pair each story's records with those of its run's series."""
    keys = (*RUN_ENTITIES, *SPACE_ENTITIES)
    series = {join_entities(pick(r.entities, keys)): r for r in records if "stim" not in r.entities}
    steps: dict[tuple[str, str, str], dict[str, Record]] = defaultdict(dict)
    for record in records:
        if "stim" in (entities := record.entities):
            steps[join_entities(pick(entities, keys)), entities["stim"], entities["model"]][
                entities["desc"]
            ] = record
    for (run, _, _), own in steps.items():
        if run not in series:
            raise DataError(
                f"The results of {run} lack its series. Run its participant level again."
            )
        yield Fitted(series[run], own)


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
                            f"Results made with different settings or inputs cannot be mixed: {name} is "
                            f"{known[name]} in {origin}, and {value} in {record.path}. Run the "
                            "participant level again for the odd ones, with --overwrite."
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
