"""The feature sets: in regions (the paper's Fig. 2), on the cortex, and in their joint fit."""

from collections.abc import Iterator

import numpy as np

from bids_encoding.report.cortex import symmetric_limit
from bids_encoding.report.figures.parts import (
    UNCORRECTED,
    Drawn,
    Results,
    by_side,
    cortical_maps,
    dots,
    legend,
    panels,
)


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figures of the feature sets."""
    if results.has("features", "rois"):
        yield _regions(results)
    tables = {name: results.table(name, "statmap") for name in results.record["FeatureSets"]}
    if tables:
        above = {
            f"{name}: {(t['q'] < 0.05).sum()} of {t['q'].count()} parcels at q < 0.05": t["r"]
            - t["r_chance"].fillna(0)
            for name, t in tables.items()
        }
        limit = symmetric_limit(np.concatenate(list(above.values())))
        label = "r above chance" if results.record["Settings"]["null_shifts"] else "r"
        yield Drawn(
            "maps",
            "Feature sets on the cortex",
            f"The group's {label}, unthresholded. {results.canvas.caption}",
            cortical_maps(results, above, "RdBu_r", (-limit, limit), label),
        )
    if results.has("partition", "rois"):
        table = results.table("partition", "rois")
        sides = by_side(table.assign(part=table["feature_set"] + ", " + table["share"]))
        figure, axes = panels(len(sides), 1, 0.6 + 2.6 * len(sides), sharey=True)
        for axis, (side, rows) in zip(axes, sides, strict=True):
            dots(axis, rows, "roi", "part")
            axis.set(title=side, ylabel="Percent of ceiling")
        legend(figure, axes[0])
        yield Drawn(
            "partition",
            "Shares of the joint fit",
            "Split shares sum to the joint r. A unique share is what is lost without the set. "
            f"{UNCORRECTED}",
            figure,
        )


def _regions(results: Results) -> Drawn:
    table = results.table("features", "rois")
    sides, has_chance = by_side(table), table["percent_chance"].notna().any()
    figure, axes = panels(len(sides), 1, 0.6 + 2.8 * len(sides), sharey=True)
    for axis, (side, rows) in zip(axes, sides, strict=True):
        x, marked = dots(axis, rows, "roi", "feature_set"), rows["significant"].to_numpy(bool)
        if has_chance:
            axis.plot(x, rows["percent_chance"], "_", color="0.2", markersize=7, label="chance")
        axis.plot(
            x[marked],
            np.full(marked.sum(), 0.98),
            "k*",
            markersize=4,
            transform=axis.get_xaxis_transform(),
        )
        axis.set(title=side, ylabel="Percent of ceiling")
        axis.margins(y=0.1)
    legend(figure, axes[0])
    test = (
        "the story beats its shifts (q_stimulus < 0.05)"
        if has_chance
        else "r is above zero (q < 0.05); chance was not estimated"
    )
    return Drawn(
        "regions",
        "Feature sets in regions",
        f"Medians over {table['n'].max()} people, with 95% bootstrap intervals. A star marks "
        f"where {test}.",
        figure,
    )
