"""Brain prediction by the heads that carry each dependency. They are chosen without brain data."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bids_encoding.derivatives.series import parcel_table
from bids_encoding.derivatives.store import Output
from bids_encoding.features.model_source import model_label
from bids_encoding.features.syntax import CLARK_HEADS, CLARK_MODEL
from bids_encoding.progress import track
from bids_encoding.settings import Settings
from bids_encoding.stats.basics import mean
from bids_encoding.workflows.products import DECODING, SYNTAX, TRANSFORMER, head_names
from bids_encoding.workflows.steps.step import Result, Step
from bids_encoding.workflows.stories import Story

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort, Features

PREDICTORS = ("best", "clark", "projection", "indicator")


def steps(settings: Settings) -> Iterator[Step]:
    """Yield the step of the dependencies."""
    if "dependencies" in settings.analyses:
        yield Step("dependencies", (DECODING,), _fit)


def _fit(cohort: "Cohort") -> list[Result]:
    predictors = dict(_predictors(cohort))
    distinct = list(dict.fromkeys(filter(None, predictors.values())))
    fits = {
        features: cohort.fit(features)
        for features in track(distinct, len(distinct), "dependencies")
    }
    results = []
    for i, scores in enumerate(fits[distinct[0]]):
        values = [
            fits[features][i].r if features else np.nan * scores.r
            for features in predictors.values()
        ]
        table = parcel_table(scores.names, list(predictors), np.array(values))
        results.append(
            Result(
                [
                    Output(
                        "dependencies",
                        "statmap",
                        table,
                        "Fits to each dependency's predictors. Not corrected for chance.",
                    )
                ]
            )
        )
    return results


def _predictors(cohort: "Cohort") -> Iterator[tuple[str, "Features | None"]]:
    """Yield every column's features, or None where there are none. A head is fitted only once."""
    decoded = [story[DECODING] for story in cohort.stories]
    accuracy, weights = (
        mean(np.array([one[key] for one in decoded])) for key in ("accuracy", "weights")
    )
    names = head_names(cohort.stories[0])
    heads = {name: partial(_of_head, number) for number, name in enumerate(names)}
    has_clark = model_label(cohort.settings.language_model) == CLARK_MODEL
    for i, dependency in enumerate(decoded[0]["dependencies"].tolist()):
        found: dict[str, Features | None] = dict.fromkeys(PREDICTORS)
        if np.isfinite(accuracy[:, i]).all():
            best = int(accuracy[:, i].argmax())
            found["best"], found["projection"] = (
                heads[names[best]],
                partial(_projected, best, weights[best, i]),
            )
        if has_clark:
            found["clark"] = heads.get(CLARK_HEADS.get(dependency, ""))
        found["indicator"] = partial(_indicator, dependency)
        yield from (
            (f"{dependency}_{predictor}", features) for predictor, features in found.items()
        )


def _of_head(number: int, story: Story) -> np.ndarray:
    values = story[TRANSFORMER]["transformations"]
    return values.reshape(len(values), -1, values.shape[-1])[:, number]


def _projected(number: int, direction: np.ndarray, story: Story) -> np.ndarray:
    return _of_head(number, story) @ (direction / np.linalg.norm(direction))[:, None]


def _indicator(dependency: str, story: Story) -> np.ndarray:
    return story[SYNTAX]["syntax"][:, story[SYNTAX]["labels"] == dependency]
