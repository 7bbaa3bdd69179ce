"""A model for each layer of the embeddings and of the transformations."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bids_encoding.derivatives.store import Output
from bids_encoding.progress import track
from bids_encoding.settings import Settings
from bids_encoding.stats.basics import mean, partial_correlation
from bids_encoding.workflows.products import TRANSFORMER
from bids_encoding.workflows.steps.step import Result, Step
from bids_encoding.workflows.stories import Story

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort, Scores

SETS = ("embeddings", "transformations")


def steps(settings: Settings) -> Iterator[Step]:
    """Yield the step of the layers."""
    if "layers" in settings.analyses:
        yield Step("layers", (TRANSFORMER,), _fit)


def _fit(cohort: "Cohort") -> list[Result]:
    layers = cohort.stories[0][TRANSFORMER]["layers"]
    columns: list[dict[str, np.ndarray]] = [{} for member in cohort.members for _ in member]
    for position, layer in enumerate(track(layers, len(layers), "layers")):
        fits = [cohort.fit(partial(_of_layer, name, position), predictions=True) for name in SETS]
        compare = partial(_compare, layer, cohort.settings.folds)
        for own, new in zip(
            columns, cohort.machine.map(compare, zip(*fits, strict=True)), strict=True
        ):
            own.update(new)
    return [
        Result(
            [
                Output(
                    "layers",
                    "statmap",
                    scores.table(dict(sorted(own.items()))),
                    "The scores of single layers. Not corrected for chance.",
                )
            ]
        )
        for scores, own in zip(fits[0], columns, strict=True)
    ]


def _of_layer(name: str, position: int, story: Story) -> np.ndarray:
    return story[TRANSFORMER][name][:, position]


def _compare(layer: int, n_folds: int, pair: tuple["Scores", ...]) -> dict[str, np.ndarray]:
    columns = {}
    for name, own, other in zip(SETS, pair, reversed(pair), strict=True):
        stretches = (
            np.array_split(x, n_folds) for x in (own.predictions, own.series, other.predictions)
        )
        columns[f"{name}_L{layer:02d}"] = own.r
        columns[f"{name}_L{layer:02d}_partial"] = mean(
            np.array(list(map(partial_correlation, *stretches)))
        )
    return columns
