"""The geometry of the stories' features, averaged over stories."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Output
from bids_encoding.stats.basics import mean
from bids_encoding.workflows.sample import Sample, UnsupportedError
from bids_encoding.workflows.steps.layers import SETS


def files_of(sample: Sample) -> list[Path]:
    """Return the stories' geometry files. Each is named after the features that it describes."""
    features = sample.shared_files("embeddings", "features") if sample.has("embeddings") else []
    paths = [path.with_name(path.name.replace("_features.", "_geometry.")) for path in features]
    return [path for path in paths if path.is_file()]


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield the similarity of layers, the correlation of the sets, and the autocorrelation."""
    paths = files_of(sample)
    if not paths:
        raise UnsupportedError("the participant level did not run with --analyses geometry")
    keys = ("layers", "second_order", "pattern", "by_volume", "autocorrelation")
    stories = [files.read_arrays(path, *keys) for path in paths]
    second_order, pattern, autocorrelation = (
        mean(np.array([story[key] for story in stories]))
        for key in ("second_order", "pattern", "autocorrelation")
    )
    spaces = list(product(SETS, stories[0]["layers"].tolist()))

    pairs = pd.DataFrame(
        [(*one, *other) for one, other in product(spaces, spaces)],
        columns=["feature_set", "layer", "other_set", "other_layer"],
    )
    yield Output(
        "geometry",
        "similarity",
        pairs.assign(second_order=second_order.ravel(), pattern=pattern.ravel()),
        "How alike the layers are, within and between the two sets.",
        metadata={"Dissimilarities": [sample.store.relative(path) for path in paths]},
    )
    by_volume = np.concatenate([story["by_volume"] for story in stories])
    yield Output(
        "geometry",
        "correlation",
        pd.DataFrame(
            {"n_volumes": [len(by_volume)], "pattern": by_volume.mean(), "sd": by_volume.std()}
        ),
        "The correlation of all embeddings with all transformations, within a volume.",
    )
    lags = pd.DataFrame(
        [(*space, lag) for space in spaces for lag in range(autocorrelation.shape[1])],
        columns=["feature_set", "layer", "lag"],
    )
    yield Output(
        "geometry",
        "autocorrelation",
        lags.assign(autocorrelation=autocorrelation.ravel()),
        "How slowly each layer changes from volume to volume.",
    )
