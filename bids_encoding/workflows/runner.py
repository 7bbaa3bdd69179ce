"""Running the steps: what is finished, what clashes, what is fitted together, and what is stored."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bids_encoding.derivatives.description import FORMAT_VERSION, source_uri
from bids_encoding.derivatives.series import to_ranges
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.errors import DataError, OutputError, UsageError
from bids_encoding.features.model_source import model_label
from bids_encoding.fingerprints import digest
from bids_encoding.machine import spans
from bids_encoding.names import RUN_ENTITIES, SPACE_ENTITIES, pick
from bids_encoding.settings import FIT_SETTINGS, Settings, flag
from bids_encoding.workflows import resources
from bids_encoding.workflows.plan import Listening, Plan
from bids_encoding.workflows.products import GEOMETRY, NUISANCE
from bids_encoding.workflows.steps import steps_for
from bids_encoding.workflows.steps.step import Result, Step
from bids_encoding.workflows.stories import Product, Stories, Story
from bids_encoding.workflows.toolkit import Toolkit

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Member

logger = logging.getLogger(__name__)

# Past this, more subjects in one fit save almost no time.
LARGEST_BATCH_BYTES = 3 * resources.GIB


class Runner:
    """Takes a plan's listenings through the steps that the settings ask for."""

    def __init__(self, settings: Settings, store: Store, plan: Plan) -> None:
        self._settings, self._store, self._plan = settings, store, plan
        self._tools = Toolkit(settings)
        self._stories = Stories(self._tools, store)
        self._steps = steps_for(settings)

    def check(self) -> None:
        """Refuse, before any long work, what could not be finished or must not be replaced."""
        settings, labels = self._settings, {one.story for one in self._plan.usable}
        if settings.device.startswith("cuda"):
            logger.info("Computing on %s", self._tools.machine.device)
        for name, path in settings.feature_files.items():
            if len(labels) > 1 and "{story}" not in path:
                raise UsageError(
                    f"--feature-file {name} is one file, and {len(labels)} stories are "
                    "selected. Put {story} in its path, or select one with --task-id."
                )
        for story, listenings in self._by_story().items():
            own = [product for product in self._products() if product.name.startswith("user")]
            story.provenance(product for product in self._products() if product not in own)
            with self._plan.guard(*(listening.run for listening in listenings)):
                for product in own:
                    product.compute(story)
        if not settings.features_only:
            self._check_memory(self._members())
            self._check_stored_settings()

    def prepare_stories(self) -> None:
        """Compute each story's products, so that a model is loaded once."""
        for product in self._products():
            for story, listenings in self._by_story().items():
                with self._plan.guard(*(listening.run for listening in listenings)):
                    story.prepare(product)
                story.forget()
        self._tools.unload()

    def fit(self) -> None:
        """Run every unfinished step for every member, in cohorts that share a design."""
        members = self._members()
        self._delete_outdated(members)
        cohorts = defaultdict(list)
        for member in members:
            cohorts[tuple((self._story(one), one.volumes.tobytes()) for one in member)].append(
                member
            )
        for cohort in cohorts.values():
            unfinished = [
                m for m in cohort if not all(self._is_finished(step, m) for step in self._steps)
            ]
            for batch in self._batches(unfinished):
                with self._plan.guard(*(one.run for member in batch for one in member)):
                    self._fit_batch(batch)

    def _fit_batch(self, batch: Sequence["Member"]) -> None:
        from bids_encoding.workflows.cohort import Cohort

        stories = [self._story(listening) for listening in batch[0]]
        cohort = Cohort(stories, batch, self._store, self._pool(batch[0][0]))
        for step in self._steps:
            cohort.members = [member for member in batch if not self._is_finished(step, member)]
            if cohort.members:
                logger.info(
                    "%s: fitting %s, n = %d",
                    "+".join(s.label for s in stories),
                    step.name,
                    len(cohort.members),
                )
                places = [(member, one) for member in cohort.members for one in member]
                for (member, listening), result in zip(places, step.work(cohort), strict=True):
                    self._save(step, member, listening, result)
        for story in stories:
            story.forget()

    def _products(self) -> list[Product]:
        needed = [NUISANCE, *(product for step in self._steps for product in step.needs)]
        needed += [GEOMETRY] * ("geometry" in self._settings.analyses)
        return list({product.name: product for product in needed}.values())

    def _story(self, listening: Listening) -> Story:
        return self._stories.get(listening.story, listening.timeline)

    def _by_story(self) -> dict[Story, list[Listening]]:
        found = defaultdict(list)
        for listening in self._plan.usable:
            found[self._story(listening)].append(listening)
        return found

    def _entities(self, listening: Listening) -> dict[str, str]:
        own = listening.scan.entities if listening.scan else listening.run.entities
        return {**own, "stim": listening.story, "model": model_label(self._settings.language_model)}

    def _members(self) -> list["Member"]:
        """Group the listenings into what one model is fitted to, and drop what cannot be."""
        groups = defaultdict(list)
        for listening in self._plan.usable:
            shared = pick(self._entities(listening), ("sub", *SPACE_ENTITIES))
            groups[digest(shared) if self._settings.across_stories else id(listening)].append(
                listening
            )
        members = [tuple(sorted(group, key=lambda one: one.story)) for group in groups.values()]
        people = {member[0].run.entities["sub"] for member in members}
        if self._settings.estimator == "pooled" and len(people) == 1:
            raise UsageError(
                "--estimator pooled learns from the other selected participants, and only "
                f"sub-{people.pop()} is selected. Select them all in one job."
            )
        for member in members:
            with self._plan.guard(*(listening.run for listening in member)):
                self._require_company(member)
        return [member for member in members if member[0].run.name not in self._plan.faults]

    def _require_company(self, member: "Member") -> None:
        name, story = member[0].run.name, member[0].story
        if self._settings.across_stories and len({one.story for one in member}) < 2:
            raise DataError(
                f"{name}: --across-stories holds out whole stories, and this person has "
                f"only {story}. Select more of their runs, or drop the option."
            )
        if len({one.timeline.tr for one in [*member, *self._pool(member[0])]}) > 1:
            raise DataError(f"{name} cannot share a model with runs of another TR. Select one TR.")
        if len({one.run.entities["sub"] for one in self._pool(member[0])}) == 1:
            raise DataError(
                f"{name}: --estimator pooled needs others who heard {story}, and none is "
                "selected. Select some, or exclude the run."
            )

    def _pool(self, listening: Listening) -> list[Listening]:
        if self._settings.estimator != "pooled":
            return []
        keys = ("stim", *SPACE_ENTITIES)
        own = pick(self._entities(listening), keys)
        return [other for other in self._plan.usable if pick(self._entities(other), keys) == own]

    def _sizes(self, members: Sequence["Member"]) -> tuple[int, int]:
        """Return the bytes that a fit needs in any case, and those that each member adds."""
        n_rows = sum(len(listening.volumes) for listening in members[0])
        n_targets = max(one.scan.n_parcels for member in members for one in member if one.scan)
        pooled = len(self._pool(members[0][0])) * n_rows * n_targets * 4
        return (
            resources.shared_bytes(n_rows, self._settings) + pooled,
            resources.subject_bytes(n_rows, n_targets, self._settings),
        )

    def _check_memory(self, members: Sequence["Member"]) -> None:
        allowed = resources.available_memory(self._settings)
        for member in members:
            if (needed := sum(self._sizes([member]))) > allowed:
                raise UsageError(
                    f"Fitting {member[0].run.name} needs about {needed / resources.GIB:.1f} GB of memory, "
                    f"and --mem allows {allowed / resources.GIB:.1f} GB. Give the job more, or use "
                    "fewer parcels, a shorter --span or --analyses none."
                )

    def _batches(self, members: Sequence["Member"]) -> Iterator[Sequence["Member"]]:
        if members:
            shared, each = self._sizes(members)
            room = min(LARGEST_BATCH_BYTES, resources.available_memory(self._settings) - shared)
            yield from (members[some] for some in spans(len(members), max(1, room // each)))

    def _recorded_settings(self, step: Step | None, listening: Listening) -> dict[str, Any]:
        recorded = self._settings.recorded([*FIT_SETTINGS, *(step.settings if step else ())])
        recorded |= self._story(listening).provenance(step.needs if step else ())[0]
        if pool := self._pool(listening):
            recorded[f"pool of {listening.story}"] = sorted(other.run.name for other in pool)
        return recorded

    def _stored(self, listening: Listening) -> list[Record]:
        """Return the records of the listening's run in its space and atlas."""
        keys = (*RUN_ENTITIES, *SPACE_ENTITIES)
        own = pick(self._entities(listening), keys)
        return [
            record
            for record in self._store.records(own["sub"])
            if pick(record.entities, keys) == own
        ]

    def _clashes(self, listening: Listening) -> Iterator[tuple[Record, str]]:
        """Yield stored results that were made with other settings, and one that differs."""
        entities = self._entities(listening)
        wanted = self._recorded_settings(None, listening)
        for step in self._steps:
            wanted |= self._recorded_settings(step, listening)
        for record in self._stored(listening):
            if record.entities.get("model", entities["model"]) == entities["model"]:
                stored = record["Settings"]
                for name in [
                    name for name in wanted if stored.get(name, wanted[name]) != wanted[name]
                ][:1]:
                    label = flag(name) if " " not in name else f"the {name}"
                    yield record, f"{label} {stored[name]}, not {wanted[name]}"

    def _check_stored_settings(self) -> None:
        for listening in [] if self._settings.overwrite else self._plan.usable:
            for record, difference in self._clashes(listening):
                raise OutputError(
                    f"{record.path} was made with other settings: {difference}. Use "
                    "another OUTPUT_DIR, or replace those results with --overwrite."
                )

    def _inputs(self, listening: Listening) -> dict[str, Any]:
        timeline = listening.timeline
        return {
            "Series": listening.series["SeriesDigest"] if listening.series else None,
            "Transcript": timeline.transcript.digest,
            "Offset": listening.presentation.offset,
            "RepetitionTime": timeline.tr,
        }

    def _delete_outdated(self, members: Sequence["Member"]) -> None:
        """Delete results of inputs that have changed and, with --overwrite, of other settings."""
        listenings = [listening for member in members for listening in member]
        current = {(one.run.name, one.story): self._inputs(one) for one in listenings}
        for listening in listenings:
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

    def _provenance(self, step: Step, member: "Member", listening: Listening) -> dict[str, Any]:
        products, story = (NUISANCE, *step.needs), self._story(listening)
        provenance = {
            "Settings": self._recorded_settings(step, listening),
            "Versions": story.provenance(products)[1],
            "Inputs": self._inputs(listening),
            "FirstVolume": listening.first,
            "Phase": listening.timeline.phase,
            "ModelledVolumes": to_ranges(listening.volumes),
            "SharedFiles": {product.name: story.file_name(product) for product in products},
        }
        if listening.presentation.transcript is None:
            provenance["Versions"][f"transcript of {listening.story}"] = (
                listening.timeline.transcript.digest
            )
        company = [
            (self._inputs(one), [self._story(one).file_name(product) for product in products])
            for one in [*member, *self._pool(listening)]
        ]
        return provenance | {"Fingerprint": digest(FORMAT_VERSION, provenance, company)}

    def _is_finished(self, step: Step, member: "Member") -> bool:
        return all(
            self._store.finished(
                self._entities(one) | {"desc": step.name},
                "statmap",
                self._provenance(step, member, one)["Fingerprint"],
            )
            for one in member
        )

    def _save(self, step: Step, member: "Member", listening: Listening, result: Result) -> None:
        provenance = self._provenance(step, member, listening)
        provenance["SharedFiles"] |= result.shared_files
        datasets = {"raw": self._settings.bids_dir.absolute(), "": self._store.root.absolute()}
        sources = [
            listening.run.events,
            listening.timeline.transcript.path,
            *(one.series.require("timeseries") for one in member if one.series),
            *(self._store.root / name for name in provenance["SharedFiles"].values()),
        ]
        provenance["Sources"] = [source_uri(path, datasets) for path in dict.fromkeys(sources)]
        self._store.save(self._entities(listening), result.outputs, provenance)
