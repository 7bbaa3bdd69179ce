"""Tidy tables of scores in regions."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from bids_encoding.stats.basics import mean
from bids_encoding.stats.inference import bootstrap_interval, fdr
from bids_encoding.stats.scores import percent_of_ceiling
from bids_encoding.workflows.sample import Sample


def region_scores(sample: Sample, scores: np.ndarray, ceilings: np.ndarray) -> pd.DataFrame:
    """Summarise [person, region] Fisher scores: mean r, and median percent of ceiling."""
    median, low, high = bootstrap_interval(percent_of_ceiling(scores, ceilings), sample.seed)
    return sample.region_table().assign(
        n=np.isfinite(scores).sum(axis=0),
        r=np.tanh(mean(scores)),
        percent_ceiling=median,
        ci_low=low,
        ci_high=high,
    )


def tidy_regions(
    sample: Sample, step: str, labels: Callable[[str], Mapping[str, object] | None]
) -> pd.DataFrame:
    """Summarise each column of a step's statmaps, under the labels that its name gives."""
    gathered, ceilings = sample.gather(step), sample.region_ceilings(step)
    tables = [
        labelled(region_scores(sample, gathered.by_region[..., i], ceilings), own)
        for i, column in enumerate(gathered.columns)
        if (own := labels(column))
    ]
    return pd.concat(tables, ignore_index=True)


def labelled(table: pd.DataFrame, labels: Mapping[str, object]) -> pd.DataFrame:
    """Put constant columns in front of a table."""
    return table.assign(**labels)[[*labels, *table.columns]]


def fdr_within(table: pd.DataFrame, column: str, families: Sequence[str]) -> np.ndarray:
    """Correct a column of p values within each family of rows."""
    return table.groupby(list(families))[column].transform(lambda p: fdr(p.to_numpy())).to_numpy()
