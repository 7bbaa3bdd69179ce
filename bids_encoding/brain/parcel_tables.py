"""Series that another tool has already parcellated and denoised."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bids_encoding.brain.parcellate import Parcellated
from bids_encoding.errors import DataError, listing
from bids_encoding.reading.tables import Table, column_key, read_table

LARGEST_TABLE = 2**30
ROW_LABELS = {"", "index", "time", "volume", "tr", "unnamed:_0"}


def open_parcel_table(path: Path) -> Table:
    """Read and check the header, and leave the numbers for later."""
    table = read_table(path, limit=LARGEST_TABLE)
    names = table.header
    if "" in names[1:]:
        raise DataError(f"{path}: column {names.index('', 1) + 1} has no name. Name it.")
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise DataError(
            f"{path} has several columns named {listing(repeated)}. Give every parcel "
            "its own name, in a header row."
        )
    return table


def read_parcel_table(table: Table) -> Parcellated:
    """Return the table's series. A row that is n/a throughout is a censored volume."""
    skip = int(column_key(table.header[0]) in ROW_LABELS)
    names, values = tuple(table.header[skip:]), table.matrix()[:, skip:]
    present = ~np.isnan(values)
    gaps = present.any(axis=0) & ~present[present.any(axis=1)].all(axis=0)
    if gaps.any():
        raise DataError(
            f"{table.path}: {listing(np.array(names)[gaps])} lack values in some volumes "
            "but not all. Mark a whole row or a whole column n/a."
        )
    values[:, ~(np.fmax.reduce(values) > np.fmin.reduce(values))] = np.nan
    return Parcellated(names, values, np.isfinite(values).any(axis=0).astype(float))


def restore_censored(series: Parcellated, outliers: Path) -> Parcellated:
    """Put back, as NaN, the volumes that XCP-D removed or interpolated."""
    censored = read_outliers(outliers)
    values = np.full((len(censored), len(series.names)), np.nan, series.values.dtype)
    if len(series.values) == len(censored):
        values[~censored] = series.values[~censored]
    elif len(series.values) == (~censored).sum():
        values[~censored] = series.values
    else:
        raise DataError(
            f"{outliers} lists {len(censored)} volumes and keeps {(~censored).sum()}, but "
            f"the series has {len(series.values)}. Take both from one run of XCP-D."
        )
    return replace(series, values=values)


def read_outliers(path: Path) -> np.ndarray:
    """Return [volume], true where XCP-D censored."""
    return read_table(path, ["framewise_displacement"]).numbers("framewise_displacement") > 0
