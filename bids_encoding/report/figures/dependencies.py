"""Decoding, and the correspondence of decoding and brain scores (the paper's Fig. 5)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bids_encoding.report.figures.parts import (
    UNCORRECTED,
    Drawn,
    Results,
    by_side,
    dots,
    first_side,
    grid,
    legend,
    panels,
)

VARIANTS = {"heads": "", "shuffled": " of shuffled heads", "untrained": " of an untrained model"}


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figures of the dependencies."""
    if not results.has("decoding", "statmap"):
        return
    accuracy = results.table("decoding", "statmap").set_index("head")
    figure, (axis,) = panels(1, 1, 1.0 + 0.2 * accuracy.shape[1])
    image = axis.imshow(
        accuracy.T.to_numpy(float), aspect="auto", cmap="magma", vmin=0.5, interpolation="none"
    )
    firsts = [i for i, head in enumerate(accuracy.index) if head.endswith("H01")]
    axis.set_xticks(firsts, [accuracy.index[i].partition("H")[0] for i in firsts])
    axis.set_yticks(range(accuracy.shape[1]), accuracy.columns)
    axis.set_xlabel("Heads, by layer")
    figure.colorbar(image, label="Balanced accuracy", pad=0.01)
    yield Drawn(
        "decoding",
        "Dependencies decoded from heads",
        "A blank row is a dependency too rare to decode.",
        figure,
    )

    if results.has("dependencies", "rois"):
        side, rows = first_side(results.table("dependencies", "rois").dropna(subset="r"))
        best = (
            rows.groupby("roi", sort=False)["n_parcels"].first().idxmax()
            if "PostTemp" not in set(rows["roi"])
            else "PostTemp"
        )
        figure, (axis,) = panels(1, 1, 3.2)
        dots(axis, rows[rows["roi"] == best], "dependency", "predictor")
        axis.set(ylabel="Percent of ceiling", title=f"{best}, {side}")
        legend(figure, axis)
        yield Drawn(
            "dependencies",
            "Brain prediction by each dependency's predictors",
            "The best-decoding head, Clark's head, the best head's one-dimensional projection, "
            f"and the dependency's indicator. The table has every region. {UNCORRECTED}",
            figure,
        )
    for step, ending in VARIANTS.items():
        if (
            results.has(step, "correspondence")
            and (cells := results.table(step, "correspondence"))["rho"].notna().any()
        ):
            if step == "heads":
                yield _examples(cells, accuracy, results.table("heads", "rois"))
            yield _correspondence(step, ending, cells, results.table(step, "means"))


def _examples(cells: pd.DataFrame, accuracy: pd.DataFrame, scores: pd.DataFrame) -> Drawn:
    ranked = cells.dropna(subset="rho").sort_values("rho", ascending=False)
    chosen = pd.concat([ranked[:2], ranked[2:][-2:]])
    figure, axes = grid(len(chosen), 4, 2.4)
    for axis, cell in zip(axes, chosen.itertuples(), strict=True):
        brain = scores[(scores["roi"] == cell.roi) & (scores["hemisphere"] == cell.hemisphere)]
        axis.scatter(accuracy[cell.dependency], brain["r"], s=9, color="#56616c", linewidths=0)
        axis.set(
            title=f"{cell.roi} ({cell.hemisphere})\nrho = {cell.rho:.2f}",
            xlabel=f"Decoding of {cell.dependency}",
            ylabel="Brain r",
        )
    return Drawn(
        "correspondenceExamples",
        "Decoding against brain scores",
        "Each point is a head. These are the cells with the highest and the lowest correspondence.",
        figure,
    )


def _correspondence(step: str, ending: str, cells: pd.DataFrame, means: pd.DataFrame) -> Drawn:
    sides = by_side(cells)
    figure, axes = panels(
        2,
        len(sides),
        6.2,
        width=min(10, 2.5 + 0.5 * len(means) + 1),
        height_ratios=[2, 1],
        sharex="col",
        sharey="row",
    )
    for top, bottom, (side, rows), (_, summary) in zip(
        axes, axes[len(sides) :], sides, by_side(means), strict=False
    ):
        rho, q = (rows[column].to_numpy().reshape(-1, len(summary)) for column in ("rho", "q"))
        image = top.imshow(
            rho, cmap="RdBu_r", vmin=-0.6, vmax=0.6, aspect="auto", interpolation="none"
        )
        top.plot(*np.nonzero(q < 0.05)[::-1], "k.", markersize=4)
        top.set_yticks(range(len(rho)), rows["dependency"].unique())
        top.set_title(side)
        dots(bottom, summary, "roi", "hemisphere", "rho")
        bottom.tick_params(axis="x", rotation=60 * (len(summary) > 2))
    axes[len(sides)].set_ylabel("Mean rho")
    figure.colorbar(image, ax=axes[: len(sides)], label="Spearman's rho over heads", extend="both")
    return Drawn(
        f"correspondence{step.title()}",
        f"Correspondence{ending}",
        "Do the heads that decode a dependency also predict a region? A dot marks q < 0.05. "
        "Below are the means over dependencies, with 95% intervals.",
        figure,
    )
