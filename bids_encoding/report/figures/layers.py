"""Layer preferences, partial correlations and specificity (the paper's Fig. 3)."""

from collections.abc import Iterator

import numpy as np

from bids_encoding.report.figures.parts import (
    COLOURS,
    UNCORRECTED,
    Drawn,
    Results,
    cortical_maps,
    dots,
    first_side,
    grid,
    legend,
    panels,
)

SETS = ("embeddings", "transformations")


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figures of the layers."""
    if not results.has("layers", "statmap"):
        return
    parcels = results.table("layers", "statmap")
    layers = [
        int(name.rpartition("L")[2]) for name in parcels.columns if name.startswith("embeddings_L")
    ]
    maps = {name: parcels[f"preference_{name}"] for name in SETS}
    yield Drawn(
        "layerPreference",
        "Preferred layers",
        f"Parcels where both sets' best layer is above 20% of the ceiling. {UNCORRECTED} "
        f"{results.canvas.caption}",
        cortical_maps(results, maps, "viridis", (min(layers) - 0.5, max(layers) + 0.5), "Layer"),
    )
    if not results.has("layers", "partial"):
        return

    figure, (left, right) = panels(1, 2, 3.3, width_ratios=[3, 2])
    dots(left, results.table("layers", "partial"), "layer", "feature_set", "partial_r")
    left.set(xlabel="Layer", ylabel="Partial correlation", title="With the other set held fixed")
    values = parcels[[f"specificity_{name}" for name in SETS]].dropna()
    for name, column in zip(SETS, values.to_numpy().T, strict=True):
        right.hist(column, np.histogram_bin_edges(values, 30), color=COLOURS[name], alpha=0.6)
    right.set(
        xlabel="Norm of layer-to-layer differences (% of ceiling)",
        ylabel="Parcels",
        title="Layer specificity",
    )
    legend(figure, left)
    yield Drawn(
        "layers",
        "What each layer adds",
        f"Means over the language parcels, with 95% intervals. {UNCORRECTED}",
        figure,
    )

    side, rows = first_side(results.table("layers", "rois"))
    regions = list(rows.groupby("roi", sort=False))[:12]
    figure, axes = grid(len(regions), 4, 2.0, sharey=True)
    for axis, (name, region) in zip(axes, regions, strict=True):
        for feature_set, line in region.groupby("feature_set"):
            colour = COLOURS[str(feature_set)]
            axis.fill_between(
                line["layer"], line["ci_low"], line["ci_high"], color=colour, alpha=0.2, linewidth=0
            )
            axis.plot(line["layer"], line["percent_ceiling"], color=colour, label=feature_set)
        axis.set(title=str(name), xlabel="Layer", xticks=layers[:: -(-len(layers) // 6)])
    figure.supylabel("Percent of ceiling", fontsize=9)
    legend(figure, axes[0])
    yield Drawn(
        "layersInRegions",
        "Layers in regions",
        f"Medians with 95% intervals, {side}. {UNCORRECTED}",
        figure,
    )
