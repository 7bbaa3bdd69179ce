"""What the figures share: their source, their style and a few kinds of panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.report.cortex import Canvas, canvas_for

WIDTH = 10.0
STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bids-encoding",
}
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = {
    "transformations": "#D55E00",
    "embeddings": "#0072B2",
    "magnitudes": "#CC79A7",
    "static": "#009E73",
    "syntax": "#E69F00",
}
OTHER_COLOURS = ("#56B4E9", "#000000", "#7F7F7F", "#882255", "#117733", "#999933", "#332288")
SIDES = {"L": "Left hemisphere", "R": "Right hemisphere", "both": "Both hemispheres"}
UNCORRECTED = "Not corrected for chance."


@dataclass(frozen=True)
class Drawn:
    """A figure, with the `desc` of its file."""

    name: str
    title: str
    caption: str
    figure: Figure


@dataclass
class Results:
    """One sample's group tables."""

    record: Record
    store: Store

    def has(self, desc: str, suffix: str) -> bool:
        """Tell whether a table was written."""
        return self.record.file(suffix, desc) is not None

    def table(self, desc: str, suffix: str) -> pd.DataFrame:
        """Read a table."""
        return files.read_table(self.record.require(suffix, desc))

    @cached_property
    def canvas(self) -> Canvas:
        """The picture on which parcel values are painted."""
        return canvas_for(self.record, self.store, self.table("isc", "statmap")["name"].tolist())


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH, **how: Any
) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes, as a flat array."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **how).ravel()


def grid(count: int, columns: int, row_height: float, **how: Any) -> tuple[Figure, np.ndarray]:
    """Return exactly `count` axes, in rows of `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure, axes = panels(
        rows, columns, row_height * rows + 0.4, min(WIDTH, 3.2 * columns + 0.8), **how
    )
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def cortical_maps(
    results: Results, maps: Mapping[str, Any], colours: str, limits: tuple[float, float], label: str
) -> Figure:
    """Draw a row for each map, on one colour scale."""
    height, width = results.canvas.parcels.shape
    figure, axes = panels(len(maps), 1, len(maps) * (0.3 + 9.0 * height / width) + 0.2)
    for axis, (title, values) in zip(axes, maps.items(), strict=True):
        axis.imshow(
            results.canvas.paint(np.asarray(values, float), colours, *limits), interpolation="none"
        )
        axis.set_title(title, loc="left")
        axis.set_axis_off()
    figure.colorbar(
        ScalarMappable(Normalize(*limits), colours),
        ax=axes,
        label=label,
        fraction=0.02,
        pad=0.01,
        shrink=min(1, 2 / len(maps)),
    )
    return figure


def dots(
    axis: Axes, table: pd.DataFrame, across: str, series: str, value: str = "percent_ceiling"
) -> np.ndarray:
    """Draw estimates and their intervals, side by side for each series. Returns each row's x."""
    places, groups = (list(dict.fromkeys(table[column])) for column in (across, series))
    offsets = (np.arange(len(groups)) - (len(groups) - 1) / 2) * min(0.2, 0.75 / len(groups))
    x = (
        table[across].map(places.index).to_numpy()
        + offsets[table[series].map(groups.index).to_numpy()]
    )
    for group in groups:
        rows, colour = (table[series] == group).to_numpy(), colour_of(group, groups)
        axis.vlines(
            x[rows], table["ci_low"][rows], table["ci_high"][rows], color=colour, linewidth=1.3
        )
        axis.plot(x[rows], table[value][rows], "o", color=colour, markersize=4.5, label=group)
    axis.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    axis.set_xticks(range(len(places)), list(map(str, places)))
    axis.set_xlim(-0.6, len(places) - 0.4)
    return x


def colour_of(name: str, names: Sequence[str]) -> str:
    """Return a feature set's fixed colour, or one of the spare ones."""
    others = [other for other in names if other not in COLOURS]
    return COLOURS.get(name) or OTHER_COLOURS[others.index(name) % len(OTHER_COLOURS)]


def legend(figure: Figure, axis: Axes) -> None:
    """Put one panel's legend above the figure."""
    handles, labels = axis.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=min(7, len(labels)))


def by_side(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Split a table of regions by hemisphere, left first."""
    return [(SIDES[str(side)], rows) for side, rows in table.groupby("hemisphere", sort=False)]


def first_side(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Return the rows of the left hemisphere, or of the only one."""
    side, rows = by_side(table)[0]
    return side.lower(), rows
