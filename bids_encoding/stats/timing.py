"""Lags between series, by which a wrong onset or a wrong transcript shows."""

import numpy as np

from bids_encoding.stats.basics import zscore


def cross_correlation(series: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return [lag, parcel] circular correlations. At lag k the series follows the reference by k.

    Negative lags are at the end, so they can be used as indices.
    """
    one, other = (np.fft.rfft(np.nan_to_num(zscore(x)), axis=0) for x in (series, reference))
    return (
        np.fft.irfft(one * other.conj(), len(series), axis=0)
        / np.isfinite(series).any(axis=1).sum()
    )


def best_lag(profile: np.ndarray, farthest: int) -> int:
    """Return the lag, within `farthest` either way, at which a [lag] profile peaks."""
    farthest = min(farthest, len(profile) // 2)
    lags = np.arange(-farthest, farthest + 1)
    return int(lags[profile[lags].argmax()])


def response_strength(correlations: np.ndarray) -> np.ndarray:
    """Return [lag]: the mean of the highest tenth of [lag, parcel] correlations."""
    return np.sort(correlations, axis=1)[:, -max(1, correlations.shape[1] // 10) :].mean(axis=1)
