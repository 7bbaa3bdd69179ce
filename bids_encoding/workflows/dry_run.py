"""A plan in words, with its rough cost."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from bids_encoding.progress import duration
from bids_encoding.settings import Settings
from bids_encoding.workflows import resources
from bids_encoding.workflows.plan import Listening, Plan

READING_SECONDS_PER_IMAGE = 5


def estimate(listenings: Sequence[Listening], settings: Settings) -> tuple[float, float, int]:
    """Return rough CPU seconds for the stories' features and for the rest, and bytes of memory."""
    words = {
        (one.story, one.timeline.phase): len(one.timeline.transcript.words) for one in listenings
    }
    targets: Counter[tuple[object, int]] = Counter()
    memory, fitting = resources.LIBRARY_BYTES + resources.GIB, 0.0
    for one in listenings:
        n_rows, n_targets = len(one.volumes), one.scan.n_parcels if one.scan else 1000
        targets[(one.story, one.timeline.phase), n_rows] += n_targets
        memory = max(
            memory,
            resources.shared_bytes(n_rows, settings)
            + resources.subject_bytes(n_rows, n_targets, settings),
        )
        fitting += 1 if one.scan and one.scan.recording.is_table else READING_SECONDS_PER_IMAGE
    fitting += sum(
        resources.fit_seconds(n_rows, total, settings) for (_, n_rows), total in targets.items()
    )
    return (
        sum(resources.feature_seconds(count, settings) for count in words.values()),
        fitting,
        memory,
    )


def describe_plan(plan: Plan, settings: Settings) -> str:
    """List the runs, their stories and what was left out."""
    table = pd.DataFrame(
        [
            {
                "run": one.run.name,
                "story": one.story,
                "offset": one.presentation.offset,
                "volumes": len(one.volumes),
                "space": one.scan.recording.space if one.scan else "n/a",
                "parcels": one.scan.n_parcels if one.scan else "n/a",
                "transcript": one.timeline.transcript.path,
            }
            for one in plan.listenings
        ]
    )
    features, fitting, memory = estimate(plan.usable, settings)
    threads = resources.available_threads(settings)
    lines = [
        table.to_string(index=False) if len(table) else "No story to fit.",
        *(f"Skipped: {name}. {reason}" for name, reason in plan.skipped.items()),
        *(f"Fault: {name}. {error}" for name, errors in plan.faults.items() for error in errors),
        f"To fit: {len({one.run.name for one in plan.usable})} of {len(plan.runs)} runs. "
        f"Feature sets: {', '.join(settings.feature_sets) or 'none'}. "
        f"Analyses: {', '.join(settings.analyses) or 'none'}.",
        f"Rough time from scratch on {threads} CPUs: {duration((features + fitting) / threads)}. "
        f"Rough memory: at least {memory / resources.GIB:.1f} GB.",
    ]
    return "\n".join(lines)
