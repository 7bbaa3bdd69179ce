"""ISC, and the runs' coverage, motion and timing."""

from collections.abc import Iterator

import numpy as np

from bids_encoding.report.cortex import symmetric_limit
from bids_encoding.report.figures.parts import Drawn, Results, cortical_maps, panels

PANELS = {
    "parcels_present": "Share of parcels with data",
    "mean_fd": "Mean displacement (mm)",
    "lag_others": "Lag behind the others (s)",
    "lag_words": "Lag behind the word rate (s)",
}


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figures of data quality."""
    parcels = results.table("isc", "statmap")
    maps = {"Leave-one-out ISC": parcels["isc"], "Ceiling": parcels["ceiling"]}
    yield Drawn(
        "isc",
        "Intersubject correlation",
        "The ceiling includes the person themself, so pure noise gives 1/√N. "
        f"{results.canvas.caption}",
        cortical_maps(
            results, maps, "inferno", (0, symmetric_limit(parcels["ceiling"].to_numpy())), "r"
        ),
    )

    runs = results.table("quality", "runs")
    shown = {column: title for column, title in PANELS.items() if runs[column].notna().any()}
    figure, axes = panels(1, len(shown), 2.5)
    for axis, (column, title) in zip(axes, shown.items(), strict=True):
        axis.scatter(
            runs.index + 1,
            runs[column],
            s=14,
            c=np.where(runs["flag"].notna(), "#D55E00", "#56616c"),
        )
        axis.set(title=title, xlabel="Run")
        axis.locator_params(axis="x", integer=True)
    axes[0].set_ylim(0, 1.05)
    yield Drawn(
        "quality",
        "Coverage, motion and timing",
        "Runs with flagged timing are orange; the table of runs names them. A response should "
        "follow the word rate by about 3 to 6 s. Nothing was shifted.",
        figure,
    )
