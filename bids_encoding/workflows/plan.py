"""Checking every selected run before any long work, and deciding what to fit."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from bids_encoding.dataset.events import Presentation, read_events
from bids_encoding.dataset.exclusions import read_exclusions
from bids_encoding.dataset.library import TranscriptLibrary
from bids_encoding.dataset.recordings import choose_recording
from bids_encoding.dataset.runs import Run, find_runs
from bids_encoding.dataset.timeline import Timeline, delays_in_volumes, split_offset
from bids_encoding.derivatives.series import from_ranges
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.errors import (
    DataError,
    EncodingError,
    MissingInputError,
    NothingSelectedError,
    listing,
)
from bids_encoding.settings import Settings
from bids_encoding.workflows.scans import Scan, Scanner

logger = logging.getLogger(__name__)

FEWEST_ROWS_PER_FOLD = 10
SHORTEST_SHIFT_SECONDS = 30
LONGEST_OVERRUN_SECONDS = 15


@dataclass(frozen=True, eq=False)
class Listening:
    """One story in one run: the unit that is fitted.

    Attributes:
        first: The scan volume that is the story's volume 0.
        volumes: The story's volumes that are modelled.
        scan: None when only the story is needed.
        series: The record of the run's series, once they are stored.
    """

    run: Run
    presentation: Presentation
    timeline: Timeline
    first: int
    volumes: np.ndarray
    scan: Scan | None = None
    series: Record | None = None

    @property
    def story(self) -> str:
        """The story's label."""
        return self.presentation.story

    @property
    def person(self) -> str:
        """The participant's label."""
        return self.run.entities["sub"]

    @property
    def entities(self) -> Mapping[str, str]:
        """The run's entities, and those of its space and atlas once they are known."""
        return self.scan.entities if self.scan else self.run.entities


@dataclass
class Plan:
    """What a participant job will do, and what it will not.

    Attributes:
        faults: Why runs cannot be used, by run name.
        skipped: Runs that are left out through no fault, and why.
    """

    runs: dict[str, Run] = field(default_factory=dict)
    listenings: list[Listening] = field(default_factory=list)
    faults: dict[str, list[EncodingError]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def usable(self) -> list[Listening]:
        """The listenings of the runs that have no fault."""
        left_out = {*self.faults, *self.skipped}
        return [one for one in self.listenings if one.run.name not in left_out]

    @contextmanager
    def guard(self, *runs: Run) -> Iterator[None]:
        """Count a failure against these runs, and carry on with the others."""
        try:
            yield
        except (DataError, MissingInputError) as error:
            # The reader's thread may add a fault meanwhile.
            if str(error) not in {
                str(one) for found in list(self.faults.values()) for one in found
            }:
                logger.error("%s", error)
            for run in runs:
                self.faults.setdefault(run.name, []).append(error)

    def note_left_out(self, store: Store) -> None:
        """Tell the reports which runs were left out, and why."""
        for name, run in self.runs.items():
            faults = " ".join(dict.fromkeys(map(str, self.faults.get(name, []))))
            store.note_left_out(run.entities, faults or self.skipped.get(name))

    def raise_faults(self) -> None:
        """Fail if a run had a fault. Bad data sets the exit code before missing input does."""
        errors = [error for found in self.faults.values() for error in found]
        if errors:
            kind = DataError if any(isinstance(e, DataError) for e in errors) else MissingInputError
            raise kind(
                f"{len(self.faults)} of {len(self.runs)} runs were left out: "
                f"{listing(self.faults)}. The first cause: {errors[0]}"
            )


def make_plan(settings: Settings, scanner: Scanner) -> Plan:
    """Check every selected run, and log all the faults."""
    exclusions = read_exclusions(settings.exclude)
    library = TranscriptLibrary(settings.transcripts or settings.bids_dir / "stimuli")
    runs = find_runs(settings, need_recordings=not (settings.features_only or settings.dry_run))
    story_tasks = {run.entities["task"] for run in runs if run.has_events} | set(settings.task_id)
    plan = Plan({run.name: run for run in runs})
    for run in runs:
        if run.entities in exclusions:
            plan.skipped[run.name] = (
                f"Listed in {settings.exclude.name if settings.exclude else ''}."
            )
        elif story_tasks and run.entities["task"] not in story_tasks:
            plan.skipped[run.name] = "Its task has no events files."
        else:
            _check_run(run, plan, settings, library, scanner)
    if not plan.usable and not plan.faults and not (settings.dry_run and plan.listenings):
        raise NothingSelectedError(
            f"None of the {len(runs)} selected runs can be fitted: "
            f"{listing(dict.fromkeys(plan.skipped.values()))}"
        )
    return plan


def with_series(listening: Listening, series: Record, settings: Settings) -> Listening:
    """Attach a run's stored series, and stop modelling the volumes that they censor."""
    censored = from_ranges(series["CensoredVolumes"]) - listening.first
    ready = replace(listening, series=series, volumes=np.setdiff1d(listening.volumes, censored))
    _require_length(ready, settings)
    return ready


def _check_run(
    run: Run, plan: Plan, settings: Settings, library: TranscriptLibrary, scanner: Scanner
) -> None:
    """Check the stories and the recording apart, so that a fault in one hides none in the other."""
    stories, scan, timing = [], None, None
    with plan.guard(run):
        presentations = read_events(run.events, run.entities)
        if not presentations:
            cause = f"{run.events} names no stimulus in a stim_file column, and has no word column."
            if settings.task_id:
                raise DataError(f"{cause} Add one.")
            plan.skipped[run.name] = cause
            return
        known = [
            p for p in presentations if p.transcript or library.has(p.stimulus)
        ] or presentations
        for other in (p for p in presentations if p not in known):
            logger.warning(
                "%s: %s has no transcript and is not modelled.", run.name, other.stimulus
            )
        stories = [(p, p.transcript or library.get(p.stimulus)) for p in known]
    with plan.guard(run):
        recording = choose_recording(run, settings) if run.recordings else None
        timing = run.timing(recording.files[0] if recording else None)
        if recording and not settings.features_only:
            scan = scanner.check(run, recording, timing[0])
        elif not settings.features_only:
            cause = f"{run.name} has no preprocessed BOLD in {listing(settings.datasets.values())}."
            own = (r for r in plan.runs.values() if r.entities["sub"] == run.entities["sub"])
            asked_for = settings.participant_label and not settings.dry_run
            if asked_for and not any(other.recordings for other in own):
                raise MissingInputError(f"{cause} Preprocess it, or leave it out with --exclude.")
            plan.skipped[run.name] = cause
    if timing is None:
        return
    tr, start_time = timing
    for presentation, transcript in stories:
        first, phase = split_offset(presentation.offset, tr)
        timeline = Timeline(
            transcript, tr, phase, start_time if settings.resampling == "lanczos" else None
        )
        volumes = timeline.modelled(
            delays_in_volumes(settings.delays, tr)[-1], settings.trim, settings.span
        )
        listening = Listening(run, presentation, timeline, first, volumes, scan)
        with plan.guard(run):
            plan.listenings.append(_within_scan(listening, scan, settings) if scan else listening)


def _within_scan(listening: Listening, scan: Scan, settings: Settings) -> Listening:
    timeline, offset = listening.timeline, listening.presentation.offset
    end = min([timeline.transcript.ends.max(), *settings.span[1:]]) + offset
    if end > scan.n_volumes * timeline.tr + LONGEST_OVERRUN_SECONDS:
        raise DataError(
            f"{timeline.transcript.path} is longer than the scan: it ends {end:g} s into "
            f"{scan.run.name}, which lasts {scan.n_volumes * timeline.tr:g} s. Check the "
            "transcript and the onset. If the scan was stopped early, narrow the story with "
            "--span."
        )
    in_scan = listening.volumes + listening.first
    ready = replace(
        listening, volumes=listening.volumes[(in_scan >= 0) & (in_scan < scan.n_volumes)]
    )
    _require_length(ready, settings)
    return ready


def _require_length(listening: Listening, settings: Settings) -> None:
    needed, purpose = settings.folds * FEWEST_ROWS_PER_FOLD, f"{settings.folds} folds"
    for_shifts = 2 * shortest_shift(listening.timeline.tr) + settings.null_shifts
    if settings.null_shifts and for_shifts > needed:
        needed, purpose = for_shifts, f"{purpose} and {settings.null_shifts} shifts"
    if len(listening.volumes) < needed:
        raise DataError(
            f"{listening.run.name} is too short: {len(listening.volumes)} volumes of "
            f"{listening.timeline.transcript.path} can be modelled, and {purpose} need {needed}. "
            "Lower --folds, --null-shifts or --trim, censor less, or exclude the run."
        )


def shortest_shift(tr: float) -> int:
    """Return the fewest volumes by which a null fit is shifted."""
    return int(np.ceil(round(SHORTEST_SHIFT_SECONDS / tr, 9)))
