"""Training targets that blend a subject's own series with those of other listeners."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

OTHERS_SHARE = 0.8


@dataclass(frozen=True)
class Listener:
    """One run of a story.

    Attributes:
        times: [row], volumes on an axis that all the story's listeners share.
        series: [row, target].
    """

    person: str
    times: np.ndarray
    series: np.ndarray


def blend(
    learners: Sequence[Listener], pool: Sequence[Listener], train: np.ndarray
) -> list[np.ndarray]:
    """Return each learner's [train, target] series, mixed with the mean of the other people's.

    The learners share their `times`. Nobody's series is read outside those training times, even
    to standardise it.
    """
    times = learners[0].times[train]
    total, count = np.zeros((2, len(times), learners[0].series.shape[1]), np.float32)
    for listener in pool:
        values, present = _standardised_at(listener, times)
        total += values
        count += present
    blended = []
    for learner in learners:
        own = [_standardised_at(run, times) for run in pool if run.person == learner.person]
        others = (total - sum(v for v, _ in own)) / (count - sum(p for _, p in own)).clip(1)
        blended.append(
            OTHERS_SHARE * others + (1 - OTHERS_SHARE) * _standardised_at(learner, times)[0]
        )
    return blended


def _standardised_at(listener: Listener, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return z-scores [time, target], zero where the listener has none, and where they have."""
    _, wanted, own = np.intersect1d(times, listener.times, return_indices=True)
    values = np.full((len(times), listener.series.shape[1]), np.nan, np.float32)
    if len(own):
        centred = listener.series[own] - listener.series[own].mean(axis=0)
        spread = centred.std(axis=0)
        values[wanted] = centred / np.where(spread > 0, spread, np.nan)
    return np.nan_to_num(values), np.isfinite(values)
