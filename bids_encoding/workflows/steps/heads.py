"""Each head's score and weights: of the model, and of its two controls."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bids_encoding.derivatives.store import Output
from bids_encoding.settings import Settings
from bids_encoding.workflows import products
from bids_encoding.workflows.steps.step import Result, Step
from bids_encoding.workflows.stories import Product, Story

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort

DESCRIPTIONS = {
    "heads": "Each head's part of the joint fit of the transformations.",
    "shuffled": "A control: the same for pseudo-heads, whose columns come from the whole layer.",
    "untrained": "A control: the same for the heads of a model with random weights.",
}


def steps(settings: Settings) -> Iterator[Step]:
    """Yield the step of the heads, and those of the controls."""
    variants = []
    if "heads" in settings.analyses:
        variants += [("heads", products.TRANSFORMER, products.LOOKBACK)]
    if "controls" in settings.analyses:
        variants += [
            ("shuffled", products.TRANSFORMER, products.SHUFFLED_DECODING),
            ("untrained", products.UNTRAINED, products.UNTRAINED_DECODING),
        ]
    for name, source, companion in variants:
        yield Step(name, (source, companion), partial(_fit, name, source))


def _fit(name: str, source: Product, cohort: "Cohort") -> list[Result]:
    def transformations(story: Story) -> np.ndarray:
        return story[source]["transformations"]

    heads = products.head_names(cohort.stories[0], source)
    columns = products.head_columns(cohort.stories[0], shuffled=name == "shuffled", source=source)
    fitted = cohort.fit(transformations, heads=columns, duals=True)
    basis, duals = cohort.factor_weights(transformations, fitted)
    return [
        Result(
            [
                Output(
                    name,
                    "statmap",
                    scores.table(dict(zip(heads, scores.heads, strict=True))),
                    DESCRIPTIONS[name],
                ),
                Output(
                    name,
                    "duals",
                    {
                        "names": np.array(scores.names),
                        "duals": own,
                        "columns": columns.astype(np.int32),
                    },
                    "basis.T @ duals gives each parcel's z-scored weights, averaged over delays "
                    "and folds. `columns` is [head, dim].",
                ),
            ],
            {"basis": basis},
        )
        for scores, own in zip(fitted, duals, strict=True)
    ]
