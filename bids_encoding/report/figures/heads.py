"""Head maps, and the heads in the space of their weights' components (the paper's Fig. 4)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bids_encoding.report.cortex import symmetric_limit
from bids_encoding.report.figures.parts import (
    UNCORRECTED,
    Drawn,
    Results,
    cortical_maps,
    first_side,
    grid,
    panels,
)

MOST_REGIONS = 12


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figures of the heads."""
    if results.has("heads", "rois"):
        yield _head_maps(results.table("heads", "rois"))
    if not results.has("pca", "components"):
        return
    heads, variance = results.table("pca", "components"), results.table("pca", "variance")
    yield _components(heads, variance)
    loadings = results.table("pca", "statmap")[["PC1", "PC2"]]
    limit = symmetric_limit(loadings.to_numpy())
    yield Drawn(
        "pcaMaps",
        "Components on the cortex",
        f"Grey parcels did not enter the PCA. {results.canvas.caption}",
        cortical_maps(results, dict(loadings.items()), "RdBu_r", (-limit, limit), "Loading"),
    )
    if results.has("decoding", "statmap"):
        accuracy = results.table("decoding", "statmap").drop(columns="head").dropna(axis=1)
        if accuracy.shape[1]:
            figure, axes = grid(accuracy.shape[1], 4, 2.0, sharex=True, sharey=True)
            for axis, (name, values) in zip(axes, accuracy.items(), strict=True):
                _scatter(axis, heads, values, str(name), cmap="magma")
            yield Drawn(
                "pcaDependencies",
                "Components and dependencies",
                "Heads coloured by their balanced decoding accuracy.",
                figure,
            )
    controls = [
        name for name in ("Shuffled", "Untrained") if results.has(f"pca{name}", "components")
    ]
    if controls:
        figure, axes = grid(len(controls), 2, 2.8)
        for axis, name in zip(axes, controls, strict=True):
            table, share = (
                results.table(f"pca{name}", "components"),
                results.table(f"pca{name}", "variance")["explained"],
            )
            _scatter(
                axis, table, table["layer"], f"{name}: PC1 and PC2 explain {share[:2].sum():.0%}"
            )
        yield Drawn(
            "pcaControls",
            "Components of the controls",
            "Pseudo-heads, shuffled within layers, and the heads of an untrained model, coloured "
            "by layer.",
            figure,
        )


def _head_maps(table: pd.DataFrame) -> Drawn:
    side, rows = first_side(table)
    regions = list(rows.groupby("roi", sort=False))[:MOST_REGIONS]
    layers = list(dict.fromkeys(int(head[1:].partition("H")[0]) for head in rows["head"]))
    limit = symmetric_limit(rows["r"].to_numpy())
    figure, axes = grid(len(regions), 4, 2.3)
    for axis, (name, scores) in zip(axes, regions, strict=True):
        values = scores["r"].to_numpy().reshape(len(layers), -1)
        image = axis.imshow(
            values,
            cmap="RdBu_r",
            vmin=-limit,
            vmax=limit,
            origin="lower",
            aspect="auto",
            interpolation="none",
        )
        heads, step = np.arange(values.shape[1]), -(-len(layers) // 6)
        axis.set_xticks(heads[:: -(-len(heads) // 6)], heads[:: -(-len(heads) // 6)] + 1)
        axis.set_yticks(range(0, len(layers), step), layers[::step])
        axis.set(title=str(name), xlabel="Head", ylabel="Layer")
    figure.colorbar(image, ax=axes, label="r", fraction=0.04, shrink=0.7)
    return Drawn(
        "heads",
        "Heads in regions",
        f"Each head's part of the joint fit, {side}. {UNCORRECTED}",
        figure,
    )


def _components(heads: pd.DataFrame, variance: pd.DataFrame) -> Drawn:
    figure, axes = panels(2, 3, 5.6)
    _scatter(axes[0], heads, heads["layer"], "Layer")
    _scatter(
        axes[1],
        heads,
        heads["distance"].clip(lower=0.1),
        "Look-back distance (tokens)",
        norm="log",
        cmap="plasma",
    )
    clark = heads["clark"].notna()
    axes[2].scatter(heads["PC1"], heads["PC2"], s=14, c=np.where(clark, "#D55E00", "0.8"))
    axes[2].set(
        title="Heads of Clark et al." if clark.any() else "Heads (Clark et al. studied BERT-base)",
        xlabel="PC1",
        ylabel="PC2",
    )
    bars = {
        "explained": "Share of variance",
        "r_layer": "Correlation with layer",
        "r_distance": "Correlation with distance",
    }
    for axis, (column, title) in zip(axes[3:], bars.items(), strict=True):
        axis.bar(variance.index + 1, variance[column], color="#56616c")
        axis.set(title=title, xlabel="Component", xticks=variance.index[::3] + 1)
    return Drawn(
        "pca",
        "PCA of the heads' weights",
        "Each point is a head, placed by the norms of its weights in the language parcels.",
        figure,
    )


def _scatter(axis: Axes, heads: pd.DataFrame, values: pd.Series, title: str, **how: Any) -> None:
    points = axis.scatter(heads["PC1"], heads["PC2"], c=values, s=14, linewidths=0, **how)
    axis.figure.colorbar(points, ax=axis, pad=0.02, format="%g").minorticks_off()
    axis.set(title=title, xlabel="PC1", ylabel="PC2")
