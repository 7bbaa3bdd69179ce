"""A plan in words, with its rough cost."""

import pandas as pd

from bids_encoding.progress import duration
from bids_encoding.settings import Settings
from bids_encoding.workflows import resources
from bids_encoding.workflows.plan import Plan
from bids_encoding.workflows.sizing import need_of_features, need_of_fits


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
    needs = [need(plan.usable, settings) for need in (need_of_features, need_of_fits)]
    seconds, memory = sum(need.cpu_seconds for need in needs), max(need.bytes for need in needs)
    threads = resources.available_threads(settings)
    lines = [
        table.to_string(index=False) if len(table) else "No story to fit.",
        *(f"Skipped: {name}. {reason}" for name, reason in plan.skipped.items()),
        *(f"Fault: {name}. {error}" for name, errors in plan.faults.items() for error in errors),
        f"To fit: {len({one.run.name for one in plan.usable})} of {len(plan.runs)} runs. "
        f"Feature sets: {', '.join(settings.feature_sets) or 'none'}. "
        f"Analyses: {', '.join(settings.analyses) or 'none'}.",
        f"Rough time from scratch on {threads} CPUs: {duration(seconds / threads)}. "
        f"Rough memory: at least {memory / resources.GIB:.1f} GB.",
    ]
    return "\n".join(lines)
