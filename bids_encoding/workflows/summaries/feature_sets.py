"""Each feature set's scores and tests in parcels and regions, and the sets against each other."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from bids_encoding.derivatives.store import Output
from bids_encoding.settings import FEATURE_SETS
from bids_encoding.stats.basics import mean
from bids_encoding.stats.inference import ALPHA, bootstrap_interval, sign_flip
from bids_encoding.stats.scores import assess_scores, percent_of_ceiling
from bids_encoding.workflows.sample import Gathered, Sample
from bids_encoding.workflows.summaries.regional import fdr_within, labelled, region_scores

SIGN_FLIPS = (
    "p is a one-sided sign-flip test across people, against the greater of zero and chance."
)


def names_of(sample: Sample) -> list[str]:
    """Return the fitted sets: the built-in ones in their order, and then the user's."""
    found = {
        name
        for one in sample.fitted
        for name, record in one.steps.items()
        if record.content.get("FeatureSet")
    }
    return [name for name in FEATURE_SETS if name in found] + sorted(found - set(FEATURE_SETS))


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield a statmap for each set, the table of regions, and the comparisons."""
    names = names_of(sample)
    for name in names:
        yield Output(
            name,
            "statmap",
            _parcels(sample, name),
            f"The group's scores of the {name}. {SIGN_FLIPS}",
            maps=["r", "percent_ceiling", "q"],
            metadata={"FeatureSet": True},
        )
    regions = pd.concat([labelled(_regions(sample, name), {"feature_set": name}) for name in names])
    yield Output(
        "features",
        "rois",
        regions,
        f"The sets' scores in regions, with FDR within a hemisphere. {SIGN_FLIPS}",
    )
    if len(names) > 1:
        yield Output(
            "features",
            "comparisons",
            _comparisons(sample, names),
            "Pairs of sets, in Fisher z. p is a two-sided sign-flip test across people, with "
            "FDR over a hemisphere's regions.",
        )


def _gather(sample: Sample, name: str) -> tuple[Gathered, Gathered | None]:
    shifts = sample.gather(name, "shifts") if sample.study.settings["null_shifts"] else None
    return sample.gather(name, keep=["r", "r_chance"]), shifts


def _parcels(sample: Sample, name: str) -> pd.DataFrame:
    gathered, shifts = _gather(sample, name)
    scores, chance = np.moveaxis(gathered.by_parcel, 2, 0)
    shifted = shifts.mean.T if shifts else np.empty((0, scores.shape[1]))
    ceilings = sample.ceilings(name)
    tests = assess_scores(
        scores, chance, shifted, sample.strata, sample.seed, independent=sample.independent
    )
    return sample.parcel_table(
        {
            "n": np.isfinite(scores).sum(axis=0),
            "r": np.tanh(mean(scores)),
            "r_chance": np.tanh(mean(chance)),
            "ceiling": np.tanh(mean(ceilings)),
            "isc": np.tanh(mean(sample.ceilings(name, "isc"))),
            "percent_ceiling": percent_of_ceiling(mean(scores + 0 * ceilings), mean(ceilings)),
            **tests,
        }
    )


def _region_scores(sample: Sample, name: str) -> tuple[np.ndarray, np.ndarray]:
    gathered = _gather(sample, name)[0]
    scores, chance = (gathered.by_region[..., gathered.columns.index(c)] for c in ("r", "r_chance"))
    return scores, chance


def _regions(sample: Sample, name: str) -> pd.DataFrame:
    (scores, chance), shifts = _region_scores(sample, name), _gather(sample, name)[1]
    shifted = mean(shifts.by_region).T if shifts else np.empty((0, scores.shape[1]))
    ceilings = sample.region_ceilings(name)
    table = region_scores(sample, scores, ceilings).assign(
        r_chance=np.tanh(mean(chance)),
        percent_chance=bootstrap_interval(percent_of_ceiling(chance, ceilings), sample.seed)[0],
        ceiling=np.tanh(mean(ceilings)),
        **assess_scores(
            scores, chance, shifted, sample.strata, sample.seed, independent=sample.independent
        ),
    )
    table["q"] = fdr_within(table, "p" if sample.independent else "p_stimulus", ["hemisphere"])
    table["q_stimulus"] = fdr_within(table, "p_stimulus", ["hemisphere"])
    return table.assign(significant=table["q_stimulus" if shifts else "q"] < ALPHA)


def _comparisons(sample: Sample, names: list[str]) -> pd.DataFrame:
    tables = []
    for first, second in combinations(names, 2):
        (r_first, chance_first), (r_second, chance_second) = (
            _region_scores(sample, n) for n in (first, second)
        )
        differences = {"r": r_first - r_second}
        if sample.study.settings["null_shifts"]:
            differences["r_above_chance"] = differences["r"] - (chance_first - chance_second)
        for measure, values in differences.items():
            table = sample.region_table().assign(
                n=np.isfinite(values).sum(axis=0),
                difference=mean(values),
                p=sign_flip(values, sample.seed, two_sided=True) if sample.independent else np.nan,
            )
            table["q"] = fdr_within(table, "p", ["hemisphere"])
            tables.append(
                labelled(table, {"feature_set": first, "other_set": second, "measure": measure})
            )
    return pd.concat(tables)
