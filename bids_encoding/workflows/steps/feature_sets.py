"""Each feature set's scores, and its chance level."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bids_encoding.derivatives.store import Output
from bids_encoding.progress import track
from bids_encoding.settings import Settings
from bids_encoding.stats.basics import mean
from bids_encoding.workflows.products import feature_set
from bids_encoding.workflows.steps.step import Result, Step

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort


def steps(settings: Settings) -> Iterator[Step]:
    """Yield a step for each feature set."""
    for name in settings.feature_sets:
        yield Step(
            name, (feature_set(name, settings).product,), partial(_fit, name), ("null_shifts",)
        )


def _fit(name: str, cohort: "Cohort") -> list[Result]:
    features, shifts = feature_set(name, cohort.settings).values, cohort.shifts
    fitted = cohort.fit(features)
    shifted = [
        [scores.r for scores in cohort.fit(features, shift=shift)]
        for shift in track(shifts, len(shifts), f"{name}, chance")
    ]
    results = []
    for i, scores in enumerate(fitted):
        null = np.array([fits[i] for fits in shifted]).reshape(len(shifts), len(scores.r))
        table = scores.table({"r": scores.r, "r_joint": scores.r_joint, "r_chance": mean(null)})
        outputs = [
            Output(
                name,
                "statmap",
                table,
                f"How well the {name} predict each parcel.",
                metadata={"FeatureSet": True},
            )
        ]
        if len(shifts):
            table = scores.table({f"shift{k:02d}": r for k, r in enumerate(null, start=1)})
            outputs.append(
                Output(
                    name,
                    "shifts",
                    table,
                    f"Fits of the {name}, shifted in time.",
                    metadata={"ShiftsInVolumes": shifts.tolist()},
                )
            )
        results.append(Result(outputs))
    return results
