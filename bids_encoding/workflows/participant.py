"""The participant level."""

import logging
from collections.abc import Sequence

from bids_encoding.derivatives import files
from bids_encoding.derivatives.description import check_output_folder, describe_dataset
from bids_encoding.derivatives.store import Store
from bids_encoding.errors import NothingSelectedError
from bids_encoding.machine import Machine
from bids_encoding.settings import Settings
from bids_encoding.workflows.dry_run import describe_plan
from bids_encoding.workflows.plan import make_plan
from bids_encoding.workflows.reader import Reader
from bids_encoding.workflows.resources import available_threads
from bids_encoding.workflows.runner import Runner
from bids_encoding.workflows.scans import Scanner

logger = logging.getLogger(__name__)


def participant_level(settings: Settings) -> None:
    """Fit every selected run. A bad run stops no other, and fails the job when they are done."""
    store, threads = Store(settings.output_dir), Machine(available_threads(settings))
    check_output_folder(store.root)
    if settings.reports_only:
        subjects = settings.participant_label or store.subjects()
        if not set(subjects) & set(store.subjects()):
            raise NothingSelectedError(f"{store.root} has no results of the selected participants.")
        _report(store, subjects, redraw=True)
        return

    scanner = Scanner(settings, store)
    plan = make_plan(settings, scanner)
    runner = Runner(settings, store, plan)
    runner.check()
    if settings.dry_run:
        print(describe_plan(plan, settings))
        plan.raise_faults()
        return

    logger.info("%d runs selected, %d left out", len(plan.runs), len(plan.faults | plan.skipped))
    describe_dataset(store.root, {"raw": settings.bids_dir, **settings.datasets})
    if settings.features_only:
        runner.prepare_stories()
    else:
        reader = Reader(plan, scanner, settings, threads)
        with reader.reading_ahead():
            runner.prepare_stories()
            for listenings in reader.tasks():
                runner.fit(listenings)
        plan.note_left_out(store)
        subjects = sorted({run.entities["sub"] for run in plan.runs.values()})
        _report(store, subjects, redraw=False)
        for folder in ("features", "atlases", *(f"sub-{subject}" for subject in subjects)):
            files.sweep(store.root / folder)
    logger.info("Results are in %s", store.root)
    plan.raise_faults()


def _report(store: Store, subjects: Sequence[str], *, redraw: bool) -> None:
    # Importing matplotlib creates its folder, which a refused job must not do.
    from bids_encoding.report.participant import write_participant_reports

    write_participant_reports(store, subjects, redraw=redraw)
