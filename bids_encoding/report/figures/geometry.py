"""The geometry of embeddings and transformations."""

from collections.abc import Iterator

from bids_encoding.derivatives import files
from bids_encoding.reading.text import read_json
from bids_encoding.report.figures.layers import SETS
from bids_encoding.report.figures.parts import COLOURS, Drawn, Results, panels


def draw(results: Results) -> Iterator[Drawn]:
    """Yield the figure of the geometry."""
    if not results.has("geometry", "similarity"):
        return
    sidecar = read_json(results.record.require("similarity", "geometry").with_suffix(".json"))
    first = files.read_arrays(
        results.store.root / sidecar["Dissimilarities"][0], "dissimilarity", "by_volume"
    )
    figure, axes = panels(2, 3, 6.0)
    for axis, name, distances in zip(axes, SETS, first["dissimilarity"], strict=False):
        figure.colorbar(axis.imshow(distances, cmap="viridis"), ax=axis, label="1 - r", shrink=0.8)
        axis.set(title=f"Dissimilarity of {name}", xlabel="Volume with words")

    for name, lags in results.table("geometry", "autocorrelation").groupby("feature_set"):
        axes[2].plot(
            lags.groupby("lag")["autocorrelation"].mean(), color=COLOURS[str(name)], label=name
        )
    axes[2].set(title="Autocorrelation", xlabel="Lag (volumes)")
    axes[2].legend()

    pairs = results.table("geometry", "similarity")
    size = round(len(pairs) ** 0.5)
    titles = {
        "second_order": "Layers' dissimilarities compared",
        "pattern": "Layers' vectors compared",
    }
    for axis, (column, title) in zip(axes[3:], titles.items(), strict=False):
        image = axis.imshow(
            pairs[column].to_numpy().reshape(size, size),
            cmap="RdBu_r",
            vmin=-1,
            vmax=1,
            interpolation="none",
        )
        middles = [size / 4 - 0.5, 3 * size / 4 - 0.5]
        axis.set_xticks(middles, SETS)
        axis.set_yticks(middles, SETS, rotation=90, va="center")
        axis.set_title(title)
        figure.colorbar(image, ax=axis, label="r", shrink=0.8)

    overall = results.table("geometry", "correlation").iloc[0]
    axes[5].hist(first["by_volume"][first["by_volume"] == first["by_volume"]], 30, color="#56616c")
    axes[5].set(
        title="Embeddings with transformations", xlabel="r within a volume", ylabel="Volumes"
    )
    yield Drawn(
        "geometry",
        "Geometry of the features",
        f"Dissimilarities and the histogram are of {results.record['Stories'][0]}. Within a "
        f"volume, the two sets correlate at {overall['pattern']:.3f} (SD {overall['sd']:.3f}).",
        figure,
    )
