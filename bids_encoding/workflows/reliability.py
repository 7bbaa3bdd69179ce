"""What the listeners of one story share: ceilings, ISC, and the check of their timing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bids_encoding.derivatives import files
from bids_encoding.derivatives.fitted import Fitted
from bids_encoding.derivatives.series import read_series
from bids_encoding.derivatives.store import Store
from bids_encoding.machine import Machine
from bids_encoding.progress import track
from bids_encoding.stats import isc, timing
from bids_encoding.stats.basics import RunningMean, mean

FARTHEST_LAG_SECONDS = 15
RESPONSE_SECONDS = (1.0, 9.0)
TOLERATED_LAG_SECONDS = 2.5
# A transcript is doubted when more than this share of circular shifts fit the brain as well.
MISMATCH_SHARE = 0.05


@dataclass
class Reliability:
    """One story's results.

    Attributes:
        ceiling: [parcel] for each run.
        isc: [parcel] for each run.
        lags: For each run, the columns of the timing table.
        warning: Why the transcript seems not to match, if it does not.
    """

    ceiling: dict[Fitted, np.ndarray] = field(default_factory=dict)
    isc: dict[Fitted, np.ndarray] = field(default_factory=dict)
    lags: dict[Fitted, dict[str, object]] = field(default_factory=dict)
    warning: str | None = None


def measure_reliability(
    fitted: Sequence[Fitted],
    arrange: Callable[[Sequence[str], np.ndarray], np.ndarray],
    n_folds: int,
    store: Store,
    machine: Machine,
) -> Reliability:
    """Read a story's series twice: to sum over people, and to compare each with that sum.

    Args:
        fitted: The story's runs, of at least two people.
        arrange: Puts [parcel, ...] values with these names into the study's order of parcels.
        n_folds: The number of outer folds.
        store: The output folder.
        machine: Where to compute.
    """
    tr = min(one.series["RepetitionTime"] for one in fitted)
    times = {one: _story_times(one, one.volumes, tr) for one in fitted}
    n_times = 1 + max(own.max() for own in times.values())
    by_person = defaultdict(list)
    for one in fitted:
        by_person[one.person].append(one)

    def read(runs: list[Fitted]) -> dict[Fitted, np.ndarray]:
        aligned = {}
        for one in runs:
            names, values = read_series(one.series)
            rows = arrange(names, values[one.volumes + one.record["FirstVolume"]].T).T
            aligned[one] = isc.align(rows, times[one], n_times)
        return aligned

    def people(label: str) -> Iterator[dict[Fitted, np.ndarray]]:
        return track(
            machine.stream(read, by_person.values()), len(by_person), f"{fitted[0].story}: {label}"
        )

    everyone = RunningMean()
    for runs in people("mean series"):
        everyone.add(mean(np.array(list(runs.values()))))
    group = np.where(everyone.count >= 2, everyone.value, np.nan)
    check = _TimingCheck(group, _word_rate(fitted[0], store, tr, n_times), tr)
    result = Reliability(warning=check.warning)
    for runs in people("ceilings"):
        others = isc.mean_of_others(everyone, mean(np.array(list(runs.values()))))
        for one, series in runs.items():
            folds = np.array_split(times[one], n_folds)
            result.ceiling[one] = isc.correlate_in_folds(series, group, folds).astype(np.float32)
            result.isc[one] = isc.correlate_in_folds(series, others, folds).astype(np.float32)
            result.lags[one] = check.of_run(series, others)
    return result


def _story_times(one: Fitted, volumes: np.ndarray, tr: float) -> np.ndarray:
    """Return the nearest volumes on an axis that all runs share. It starts one before the story."""
    return np.floor(
        (volumes * one.series["RepetitionTime"] - one.record["Phase"]) / tr + 1.5 - 1e-9
    ).astype(int)


def _word_rate(one: Fitted, store: Store, tr: float, n_times: int) -> np.ndarray:
    counts = files.read_arrays(store.root / one.record["SharedFiles"]["nuisance"], "counts")[
        "counts"
    ][:, 0]
    return np.bincount(_story_times(one, np.arange(len(counts)), tr), counts, n_times)[:n_times]


class _TimingCheck:
    """Lags are measured in the fifth of the parcels whose mean series varies most, as ISC does."""

    def __init__(self, group: np.ndarray, word_rate: np.ndarray, tr: float) -> None:
        self._tr, self._farthest = tr, round(FARTHEST_LAG_SECONDS / tr)
        self._shared = np.argsort(np.nan_to_num(mean(group**2)))[-max(1, group.shape[1] // 5) :]
        self._rate = np.where(np.isfinite(group).any(axis=1), word_rate, np.nan)[:, None]
        response = timing.cross_correlation(group[:, self._shared], self._rate)
        strength = timing.response_strength(response)
        lags = np.arange(
            max(1, round(RESPONSE_SECONDS[0] / tr)), max(2, round(RESPONSE_SECONDS[1] / tr)) + 1
        )
        peak = lags[strength[lags].argmax()]
        self._pattern = response[peak].clip(0)
        self.warning = None
        if (share := np.mean(strength >= strength[peak])) > MISMATCH_SHARE:
            self.warning = (
                f"The transcript seems not to match: {share:.0%} of its circular shifts follow "
                "the brain as well as its word rate does 1 to 9 s later. Check the "
                "transcript and the onsets. Too few listeners can also be the cause."
            )

    def of_run(self, series: np.ndarray, others: np.ndarray) -> dict[str, object]:
        own = series[:, self._shared]
        with_others = mean(timing.cross_correlation(own, others[:, self._shared]), axis=1)
        with_words = np.nan_to_num(timing.cross_correlation(own, self._rate)) @ self._pattern
        lag = timing.best_lag(np.nan_to_num(with_others), self._farthest)
        seconds, flag = lag * self._tr, ""
        if not with_others[lag] > 2 * np.std(with_others):
            flag = "unlike the others"
        elif abs(seconds) > TOLERATED_LAG_SECONDS:
            flag = f"{abs(seconds):g} s {'early' if lag < 0 else 'late'}"
        return {
            "lag_others": seconds,
            "r_others": float(with_others[lag]),
            "lag_words": timing.best_lag(with_words, self._farthest) * self._tr,
            "flag": flag,
        }
