"""Intersubject correlation, and each run's coverage, motion and timing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bids_encoding.derivatives.series import from_ranges
from bids_encoding.derivatives.store import Output
from bids_encoding.stats.basics import mean
from bids_encoding.workflows.sample import Sample

NO_LAGS = {"lag_others": np.nan, "r_others": np.nan, "lag_words": np.nan, "flag": ""}


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield the table of ISC and the table of runs."""
    ceilings = sample.ceilings()
    sides, rois = np.full((2, len(sample.parcels.names)), "", object)
    for region in sample.parcels.regions:
        sides[region.parcels], rois[region.parcels] = region.hemisphere, region.name
    table = sample.parcel_table(
        {
            "n": np.isfinite(ceilings).sum(axis=0),
            "ceiling": np.tanh(mean(ceilings)),
            "isc": np.tanh(mean(sample.ceilings(kind="isc"))),
            "reliable": sample.reliable,
            "hemisphere": sides,
            "roi": rois,
        }
    )
    yield Output(
        "isc", "statmap", table, "Ceilings, ISC and each parcel's region.", maps=["isc", "ceiling"]
    )

    lags = {one: own for story in sample.reliability.values() for one, own in story.lags.items()}
    runs = pd.DataFrame(
        [
            {
                "scan": one.run,
                "story": one.story,
                "n_volumes": len(one.volumes),
                "n_censored": len(from_ranges(one.series["CensoredVolumes"])),
                "parcels_present": one.series["ParcelsPresent"] / one.series["NumberOfParcels"],
                "mean_fd": one.series["MeanFramewiseDisplacement"],
                **lags.get(one, NO_LAGS),
            }
            for one in sample.fitted
        ]
    )
    yield Output(
        "quality",
        "runs",
        runs,
        "Coverage, motion and timing. No run is shifted or dropped for these.",
    )

    for story in sample.stories:
        if story not in sample.reliability:
            sample.notes.append(f"Only one person heard {story}, so it has no ISC and no ceiling.")
        elif warning := sample.reliability[story].warning:
            sample.notes.append(f"{story}: {warning}")
    if flagged := (runs["flag"] != "").sum():
        sample.notes.append(
            f"The timing of {flagged} of {len(runs)} runs is flagged. Check their onsets."
        )
