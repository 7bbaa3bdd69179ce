"""The bookkeeping of fits: what is finished, what clashes, what is outdated, and what is stored."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from bids_encoding.derivatives.description import FORMAT_VERSION, source_uri
from bids_encoding.derivatives.series import to_ranges
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.errors import OutputError
from bids_encoding.features.model_source import model_label
from bids_encoding.fingerprints import digest
from bids_encoding.names import RUN_ENTITIES, SPACE_ENTITIES, pick
from bids_encoding.settings import FIT_SETTINGS, Settings, flag
from bids_encoding.workflows.members import Member, Members
from bids_encoding.workflows.plan import Listening
from bids_encoding.workflows.products import NUISANCE
from bids_encoding.workflows.steps.step import Result, Step
from bids_encoding.workflows.stories import Stories

logger = logging.getLogger(__name__)


class Ledger:
    """Compares what a job's members need with what the output folder holds."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        stories: Stories,
        members: Members,
        steps: Sequence[Step],
    ) -> None:
        self._settings, self._store, self._stories = settings, store, stories
        self._members, self._steps = members, steps
        self._listenings = [listening for member in members for listening in member]
        self._provenances: dict[tuple[str, Listening], dict[str, Any]] = {}

    def refuse_clashes(self) -> None:
        """Protect results that were made with other settings, unless the user gave them up."""
        for listening in [] if self._settings.overwrite else self._listenings:
            for record, difference in self._clashes(listening):
                raise OutputError(
                    f"{record.path} was made with other settings: {difference}. Use "
                    "another OUTPUT_DIR, or replace those results with --overwrite."
                )

    def delete_outdated(self) -> None:
        """Delete results of inputs that have changed and, with --overwrite, of other settings."""
        current = {(one.run.name, one.story): _inputs(one) for one in self._listenings}
        for listening in self._listenings:
            outdated = [
                record
                for record in self._stored(listening)
                if "stim" in record.entities
                and record["Inputs"] != current.get((listening.run.name, record.entities["stim"]))
            ]
            if self._settings.overwrite:
                outdated += [record for record, _ in self._clashes(listening)]
            if outdated:
                logger.info(
                    "%s: its inputs or settings have changed, so its old results are deleted.",
                    listening.run.name,
                )
            for record in outdated:
                record.delete()

    def is_finished(self, step: Step, member: Member) -> bool:
        """Tell whether a step's results are stored, whole and up to date."""
        return all(
            self._store.finished(
                self._entities(one) | {"desc": step.name},
                "statmap",
                self._provenance(step, member, one)["Fingerprint"],
            )
            for one in member
        )

    def save(self, step: Step, member: Member, listening: Listening, result: Result) -> None:
        """Store one listening's share of a step."""
        provenance = self._provenance(step, member, listening)
        shared = provenance["SharedFiles"] | dict(result.shared_files)
        datasets = {"raw": self._settings.bids_dir.absolute(), "": self._store.root.absolute()}
        paths = [
            listening.run.events,
            listening.timeline.transcript.path,
            *(one.series.require("timeseries") for one in member if one.series),
            *(self._store.root / name for name in shared.values()),
        ]
        sources = [source_uri(path, datasets) for path in dict.fromkeys(paths)]
        self._store.save(
            self._entities(listening),
            result.outputs,
            provenance | {"SharedFiles": shared, "Sources": sources},
        )

    def _entities(self, listening: Listening) -> dict[str, str]:
        model = model_label(self._settings.language_model)
        return {**listening.entities, "stim": listening.story, "model": model}

    def _recorded_settings(self, step: Step | None, listening: Listening) -> dict[str, Any]:
        recorded = self._settings.recorded([*FIT_SETTINGS, *(step.settings if step else ())])
        recorded |= self._stories.of(listening).provenance(step.needs if step else ())[0]
        if pool := self._members.pool(listening):
            recorded[f"pool of {listening.story}"] = sorted(other.run.name for other in pool)
        return recorded

    def _stored(self, listening: Listening) -> list[Record]:
        """Return the records of the listening's run in its space and atlas."""
        keys = (*RUN_ENTITIES, *SPACE_ENTITIES)
        own = pick(listening.entities, keys)
        return [r for r in self._store.records(own["sub"]) if pick(r.entities, keys) == own]

    def _clashes(self, listening: Listening) -> Iterator[tuple[Record, str]]:
        """Yield stored results that were made with other settings, and one that differs."""
        model = self._entities(listening)["model"]
        wanted = self._recorded_settings(None, listening)
        for step in self._steps:
            wanted |= self._recorded_settings(step, listening)
        for record in self._stored(listening):
            stored = record["Settings"]
            other = [name for name, value in wanted.items() if stored.get(name, value) != value]
            if other and record.entities.get("model", model) == model:
                label = flag(other[0]) if " " not in other[0] else f"the {other[0]}"
                yield record, f"{label} {stored[other[0]]}, not {wanted[other[0]]}"

    def _provenance(self, step: Step, member: Member, listening: Listening) -> dict[str, Any]:
        if (step.name, listening) in self._provenances:
            return self._provenances[step.name, listening]
        products, story = (NUISANCE, *step.needs), self._stories.of(listening)
        versions = story.provenance(products)[1]
        if listening.presentation.transcript is None:
            versions[f"transcript of {listening.story}"] = listening.timeline.transcript.digest
        provenance = {
            "Settings": self._recorded_settings(step, listening),
            "Versions": versions,
            "Inputs": _inputs(listening),
            "FirstVolume": listening.first,
            "Phase": listening.timeline.phase,
            "ModelledVolumes": to_ranges(listening.volumes),
            "SharedFiles": {product.name: story.file_name(product) for product in products},
        }
        company = [
            (_inputs(one), [self._stories.of(one).file_name(product) for product in products])
            for one in [*member, *self._members.pool(listening)]
        ]
        provenance["Fingerprint"] = digest(FORMAT_VERSION, provenance, company)
        return self._provenances.setdefault((step.name, listening), provenance)


def _inputs(listening: Listening) -> dict[str, Any]:
    return {
        "Series": listening.series["SeriesDigest"] if listening.series else None,
        "Transcript": listening.timeline.transcript.digest,
        "Offset": listening.presentation.offset,
        "RepetitionTime": listening.timeline.tr,
    }
