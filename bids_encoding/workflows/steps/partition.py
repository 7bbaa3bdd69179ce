"""Feature sets fitted jointly, each in its own band, and each one's share of the result."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bids_encoding.derivatives.store import Output
from bids_encoding.settings import Settings
from bids_encoding.workflows.products import feature_set
from bids_encoding.workflows.steps.step import Result, Step

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort


def steps(settings: Settings) -> Iterator[Step]:
    """Yield the step of the partition."""
    if settings.partition:
        needs = tuple(feature_set(name, settings).product for name in settings.partition)
        yield Step("partition", needs, _fit, ("partition",))


def _fit(cohort: "Cohort") -> list[Result]:
    names = cohort.settings.partition
    bands = [feature_set(name, cohort.settings).values for name in names]
    without = [cohort.fit(*bands[:i], *bands[i + 1 :]) for i in range(len(bands))]
    results = []
    for joint, *reduced in zip(cohort.fit(*bands), *without, strict=True):
        columns = {"r": joint.r}
        for name, split, other in zip(names, joint.r_split, reduced, strict=True):
            columns |= {f"{name}_split": split, f"{name}_unique": joint.r - other.r}
        results.append(
            Result(
                [
                    Output(
                        "partition",
                        "statmap",
                        joint.table(columns),
                        "Shares of one joint fit. Not corrected for chance.",
                    )
                ]
            )
        )
    return results
