"""A run's denoised series, as stored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bids_encoding.brain.atlas import Atlas
from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Output, Record

# A table of this many columns would be gigabytes of text that no spreadsheet opens.
MOST_TEXT_COLUMNS = 10_000


def series_output(names: Sequence[str], values: np.ndarray) -> Output:
    """Prepare float32 [volume, parcel] series for writing."""
    description = "The denoised series of every volume. Censored volumes and lost parcels are n/a."
    if len(names) > MOST_TEXT_COLUMNS:
        return Output(
            "denoised",
            "timeseries",
            {"names": np.array(names), "values": values},
            description,
            "`values` is [volume, element], and `names` the elements.",
        )
    return Output(
        "denoised",
        "timeseries",
        pd.DataFrame(values, columns=list(names), copy=False),
        description,
        "One for each parcel, in the units of the input.",
    )


def read_series(record: Record) -> tuple[list[str], np.ndarray]:
    """Return the parcel names and [volume, parcel] series of a run."""
    path = record.require("timeseries")
    if path.suffix == ".npz":
        arrays = files.read_arrays(path)
        return arrays["names"].tolist(), arrays["values"]
    return files.read_matrix(path, labelled=False)[1:]


def read_names(record: Record) -> list[str]:
    """Return the parcel names of a run, without reading its series."""
    return files.read_matrix(record.require("coverage"), labelled=True)[0]


def read_atlas(path: Path, names: Sequence[str]) -> Atlas:
    """Return a stored atlas, with the parcels of a table."""
    return Atlas.from_arrays(files.read_arrays(path)).with_names(names)


def parcel_table(names: Sequence[str], columns: Sequence[str], values: np.ndarray) -> pd.DataFrame:
    """Arrange [column, parcel] values as a table with a row for each parcel."""
    table = pd.DataFrame(np.asarray(values, np.float32).T, columns=list(columns))
    table.insert(0, "name", list(names))
    return table


def to_ranges(volumes: np.ndarray) -> list[list[int]]:
    """Write sorted volumes as [start, stop) pairs."""
    stretches = np.split(volumes, np.flatnonzero(np.diff(volumes) > 1) + 1)
    return [[int(some[0]), int(some[-1]) + 1] for some in stretches if len(some)]


def from_ranges(ranges: Sequence[Sequence[int]]) -> np.ndarray:
    """Undo `to_ranges`."""
    return np.array([volume for start, stop in ranges for volume in range(start, stop)], int)
