"""Layer preference, specificity and partial correlations, for embeddings and transformations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bids_encoding.derivatives.store import Output
from bids_encoding.stats.basics import mean
from bids_encoding.stats.inference import bootstrap_interval, fdr, sign_flip
from bids_encoding.stats.layers import preferred_layer, specificity
from bids_encoding.stats.scores import percent_of_ceiling
from bids_encoding.workflows.sample import Sample
from bids_encoding.workflows.steps.layers import SETS
from bids_encoding.workflows.summaries.regional import tidy_regions

LEAST_PERCENT = 20


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield the maps, the scores in regions, the partial correlations and the tests."""
    gathered, ceilings = sample.gather("layers"), sample.ceilings("layers")
    plain = [name for name in gathered.columns if not name.endswith("_partial")]
    layers = np.array(sorted({int(name.rpartition("L")[2]) for name in plain}))

    def by_layer(values: np.ndarray, ending: str = "") -> np.ndarray:
        """Turn [parcel, column] into [set, parcel, layer]."""
        return np.array(
            [
                values[
                    :, [gathered.columns.index(f"{name}_L{layer:02d}{ending}") for layer in layers]
                ]
                for name in SETS
            ]
        )

    percent = percent_of_ceiling(by_layer(gathered.mean), mean(ceilings)[:, None])
    shown = (percent.max(axis=2) > LEAST_PERCENT).all(axis=0)
    columns = {"n": np.isfinite(ceilings).sum(axis=0)}
    for name, values in zip(SETS, percent, strict=True):
        columns[f"preference_{name}"] = np.where(shown, preferred_layer(values, layers), np.nan)
        columns[f"specificity_{name}"] = specificity(values)
    columns |= {name: np.tanh(gathered.mean[:, gathered.columns.index(name)]) for name in plain}
    description = "Scores of single layers. Not corrected for chance."
    yield Output(
        "layers",
        "statmap",
        sample.parcel_table(columns),
        description,
        maps=[f"preference_{name}" for name in SETS],
    )
    yield Output("layers", "rois", tidy_regions(sample, "layers", _labels), description)

    parcels = sample.language_parcels
    measures: dict[str, list[np.ndarray]] = {"preference": [], "specificity": [], "partial": []}
    for scores in sample.each_person("layers", "statmap", len(gathered.columns)):
        own = by_layer(scores[parcels])
        measures["preference"].append(mean(preferred_layer(own, layers), axis=1))
        measures["specificity"].append(
            mean(specificity(percent_of_ceiling(own, mean(ceilings)[parcels, None])), axis=1)
        )
        measures["partial"].append(mean(by_layer(scores[parcels], "_partial"), axis=1))
    partial = np.array(measures.pop("partial"))
    yield Output(
        "layers",
        "partial",
        _partial(sample, partial, layers),
        "Partial correlations, averaged over the language parcels. Not corrected for chance.",
    )
    compared = {name: np.array(values) for name, values in measures.items()}
    compared |= {f"partial_L{layer:02d}": partial[..., i] for i, layer in enumerate(layers)}
    yield Output(
        "layers",
        "tests",
        _tests(sample, compared),
        "Embeddings against transformations, in each person's mean over the language parcels. "
        "p is a two-sided permutation test that swaps the two sets within people.",
    )


def _labels(column: str) -> dict[str, object] | None:
    name, _, layer = column.partition("_L")
    return {"feature_set": name, "layer": int(layer)} if layer.isdigit() else None


def _partial(sample: Sample, values: np.ndarray, layers: np.ndarray) -> pd.DataFrame:
    """Summarise [person, set, layer]."""
    flat = values.reshape(len(values), -1)
    centre, low, high = np.tanh(bootstrap_interval(flat, sample.seed, np.mean))
    return pd.DataFrame(
        {
            "feature_set": np.repeat(SETS, len(layers)),
            "layer": np.tile(layers, len(SETS)),
            "n": np.isfinite(flat).sum(axis=0),
            "partial_r": centre,
            "ci_low": low,
            "ci_high": high,
        }
    )


def _tests(sample: Sample, measures: dict[str, np.ndarray]) -> pd.DataFrame:
    """Compare the sets in each [person, set] measure."""
    first, second = np.array(list(measures.values())).T
    p = sign_flip(first - second, sample.seed, two_sided=True)
    p = p if sample.independent else np.nan * p
    return pd.DataFrame(
        {
            "measure": list(measures),
            "n": np.isfinite(first - second).sum(axis=0),
            SETS[0]: mean(first),
            SETS[1]: mean(second),
            "difference": mean(first - second),
            "p": p,
            "q": fdr(p),
        }
    )
