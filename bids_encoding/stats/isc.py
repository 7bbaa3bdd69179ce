"""Intersubject correlation, from a sum over people, so that one person is in memory at a time."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from bids_encoding.stats.basics import RunningMean, correlate, divide, mean, zscore
from bids_encoding.stats.inference import ALPHA, fdr

LEAST_RELIABLE_ISC = 0.1


def align(series: np.ndarray, times: np.ndarray, n_times: int) -> np.ndarray:
    """Place a run's z-scored [row, parcel] series on the story's shared time axis."""
    aligned = np.full((n_times, series.shape[1]), np.nan, np.float32)
    aligned[times] = zscore(series)
    return aligned


def mean_of_others(everyone: RunningMean, own: np.ndarray) -> np.ndarray:
    """Take one person's [time, parcel] series out of the mean over people."""
    return divide(everyone.total - np.nan_to_num(own), everyone.count - np.isfinite(own))


def correlate_in_folds(
    one: np.ndarray, other: np.ndarray, folds: Sequence[np.ndarray]
) -> np.ndarray:
    """Return [parcel], the mean of the correlations within each fold's times."""
    return mean(np.array([correlate(one[times], other[times]) for times in folds]))


def reliable(isc: np.ndarray) -> np.ndarray:
    """Tell which parcels of [person, parcel] Fisher ISC are at least 0.1, and above zero.

    Each pair of people enters two leave-one-out values, so their mean has twice the variance
    that a t-test would assume.
    """
    n, centre = np.isfinite(isc).sum(axis=0), mean(isc)
    error = np.sqrt(2 * divide(mean((isc - centre) ** 2), n - 1.0))
    p = np.where(n > 2, stats.t.sf(divide(centre, error), (n - 1).clip(1)), np.nan)
    return (fdr(p) < ALPHA) & (np.tanh(centre) >= LEAST_RELIABLE_ISC)
