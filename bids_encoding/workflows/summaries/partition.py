"""The shares of feature sets in their joint fit."""

from collections.abc import Iterator

import numpy as np

from bids_encoding.derivatives.store import Output
from bids_encoding.workflows.sample import Sample
from bids_encoding.workflows.summaries.regional import tidy_regions


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield the shares in parcels and in regions."""
    gathered = sample.gather("partition", keep=["r"])
    columns = dict(zip(gathered.columns, np.tanh(gathered.mean.T), strict=True))
    table = sample.parcel_table(
        {"n": np.isfinite(gathered.by_parcel[..., 0]).sum(axis=0), **columns}
    )
    description = "Shares of the joint fit. Not corrected for chance."
    yield Output("partition", "statmap", table, description, maps=gathered.columns)
    yield Output("partition", "rois", tidy_regions(sample, "partition", _labels), description)


def _labels(column: str) -> dict[str, object]:
    name, _, share = column.rpartition("_")
    return {"feature_set": name or "joint", "share": share if name else "all"}
