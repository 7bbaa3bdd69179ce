"""The work that a study has left, and the rough time and memory that it will take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bids_encoding.derivatives.description import check_output_folder, describe_dataset
from bids_encoding.derivatives.store import Store
from bids_encoding.machine import spans
from bids_encoding.settings import Settings
from bids_encoding.workflows import resources
from bids_encoding.workflows.plan import Listening, make_plan, with_series
from bids_encoding.workflows.runner import Runner
from bids_encoding.workflows.scans import Scanner

READING_SECONDS_PER_IMAGE = 5
# With a model of BERT-base's size, and spaCy's large pipeline.
FEATURE_BYTES = int(2.7 * resources.GIB)
TYPICAL_PARCELS = 1000


@dataclass(frozen=True)
class Need:
    """What a job needs."""

    cpu_seconds: float
    bytes: float


@dataclass(frozen=True)
class Remaining:
    """The unfinished participants in batches, and the needs of each kind of job."""

    batches: list[list[str]]
    features: Need
    batch: Need
    group: Need


def need_of_features(listenings: Sequence[Listening], settings: Settings) -> Need:
    """Estimate the stories' features."""
    words = {
        (one.story, one.timeline.phase): len(one.timeline.transcript.words) for one in listenings
    }
    return Need(sum(resources.feature_seconds(n, settings) for n in words.values()), FEATURE_BYTES)


def need_of_fits(listenings: Sequence[Listening], settings: Settings) -> Need:
    """Estimate reading and fitting, with the least memory in which they can be done."""
    targets: Counter[tuple[str, float, int]] = Counter()
    memory, seconds = resources.LIBRARY_BYTES, 0.0
    rows_of: Counter[object] = Counter()
    for one in listenings:
        member = one.person if settings.across_stories else one
        rows_of[member] += len(one.volumes)
        n_rows, n_targets = rows_of[member], _parcels(one)
        targets[one.story, one.timeline.phase, n_rows] += n_targets
        own = resources.subject_bytes(n_rows, n_targets, settings)
        memory = max(memory, resources.shared_bytes(n_rows, settings) + own)
        seconds += 1 if one.scan and one.scan.recording.is_table else READING_SECONDS_PER_IMAGE
    seconds += sum(resources.fit_seconds(key[2], n, settings) for key, n in targets.items())
    return Need(seconds, memory)


def find_remaining(settings: Settings, batch_size: int) -> Remaining:
    """Check the study as the participant level would, and batch people by their stories."""
    store = Store(settings.output_dir)
    check_output_folder(store.root)
    scanner = Scanner(settings, store)
    plan = make_plan(settings, scanner)
    runner = Runner(settings, store, plan)
    runner.check()
    plan.raise_faults()
    describe_dataset(store.root, {"raw": settings.bids_dir, **settings.datasets})
    plan.note_left_out(store)
    plan.listenings = [
        with_series(one, series, settings)
        if one.scan and (series := scanner.finished(one.scan))
        else one
        for one in plan.usable
    ]
    unfinished = runner.unfinished()
    if settings.estimator == "pooled" and unfinished:
        unfinished, batch_size = plan.usable, len(plan.usable)
    of_person = defaultdict(list)
    for one in unfinished:
        of_person[one.person].append(one)
    people = sorted(of_person, key=lambda person: sorted(one.story for one in of_person[person]))
    batches = [people[some] for some in spans(len(people), batch_size)]
    needs = [
        need_of_fits([one for person in batch for one in of_person[person]], settings)
        for batch in batches
    ]
    # With a further gigabyte, a batch's members are fitted together and not in turns.
    longest = Need(
        max((need.cpu_seconds for need in needs), default=0),
        max((need.bytes for need in needs), default=0) + resources.GIB,
    )
    return Remaining(batches, need_of_features(unfinished, settings), longest, _group(plan.usable))


def _group(listenings: Sequence[Listening]) -> Need:
    values = [_parcels(one) * len(one.volumes) for one in listenings]
    n_stories, parcels = len({one.story for one in listenings}), sum(map(_parcels, listenings))
    return Need(60 * n_stories + sum(values) / 1e5, resources.GIB + 100 * (max(values) + parcels))


def _parcels(listening: Listening) -> int:
    return listening.scan.n_parcels if listening.scan else TYPICAL_PARCELS
