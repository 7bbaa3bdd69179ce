"""Making the runs' series, on one thread ahead of the features and fits that the others compute."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain

from bids_encoding.machine import Machine, serial_libraries
from bids_encoding.progress import track
from bids_encoding.settings import Settings
from bids_encoding.workflows.plan import Listening, Plan, with_series
from bids_encoding.workflows.scans import Scanner


class Reader:
    """Parcellates and denoises a plan's runs, a task at a time."""

    def __init__(self, plan: Plan, scanner: Scanner, settings: Settings, machine: Machine) -> None:
        self._plan, self._scanner, self._settings, self._machine = plan, scanner, settings, machine
        self._ahead: dict[str, Future[list[Listening]]] = {}
        self._listenings: dict[str, list[Listening]] = defaultdict(list)
        for listening in plan.usable:
            self._listenings[listening.run.name].append(listening)
        # These fits learn from the runs of other tasks too, so they wait for all.
        together = settings.across_stories or settings.estimator == "pooled"
        self._tasks: dict[str, list[str]] = defaultdict(list)
        for run in self._listenings:
            self._tasks["" if together else plan.runs[run].entities["task"]].append(run)

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Give one of the job's threads to the runs that are not needed yet, if it has several."""
        with serial_libraries(), ThreadPoolExecutor(1) as thread:
            try:
                if self._machine.threads > 1:
                    for run in chain.from_iterable(self._tasks.values()):
                        self._ahead[run] = thread.submit(self._machine.in_turn, self._read, run)
                yield
            finally:
                thread.shutdown(cancel_futures=True)

    def tasks(self) -> Iterator[list[Listening]]:
        """Yield each task's listenings with their series. All threads read what is still unread."""
        for runs in self._tasks.values():
            unread = [run for run in runs if run not in self._ahead or self._ahead[run].cancel()]
            made = track(self._machine.stream(self._read, unread), len(unread), "Parcellating")
            read = dict(zip(unread, made, strict=True))
            read |= {run: self._ahead[run].result() for run in runs if run not in read}
            yield [one for run in runs if run not in self._plan.faults for one in read[run]]

    def _read(self, run: str) -> list[Listening]:
        listenings = self._listenings[run]
        with self._plan.guard(listenings[0].run):
            if scan := listenings[0].scan:
                series = self._scanner.make_series(scan)
                return [with_series(one, series, self._settings) for one in listenings]
        return []
