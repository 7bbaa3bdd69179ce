"""Everything that is computed from a story. A new feature set is a function and a line here.

The imports are inside the functions, so that a job that finds its products stored loads neither
transformers nor spaCy.
"""

from pathlib import Path
from typing import Any

import numpy as np

from bids_encoding.features.nuisance import nuisance_features
from bids_encoding.features.resampling import word_matrix
from bids_encoding.features.static import glove_vectors, pipeline_vectors
from bids_encoding.features.syntax import syntax_features
from bids_encoding.features.user_file import user_features
from bids_encoding.progress import track
from bids_encoding.settings import Settings
from bids_encoding.workflows.stories import Arrays, FeatureSet, Product, Story

MODEL_SETTINGS = ("language_model", "model_revision", "layers", "precision")
WINDOW_SETTINGS = (*MODEL_SETTINGS, "context", "resampling")


def _nuisance(story: Story) -> Arrays:
    """Silence, counts of words and phonemes, and phoneme indicators, as [volume, column]."""
    return nuisance_features(story.timeline)


def _transformer(story: Story, untrained_seed: int | None = None) -> Arrays:
    """Transformations [volume, layer, head, dim] and embeddings [volume, layer, dim]."""
    from bids_encoding.features.transformer import transformer_features

    model, settings = story.tools.model(untrained_seed), story.settings
    return transformer_features(story.timeline, model, settings.context, settings.resampling)


def _untrained(story: Story) -> Arrays:
    """Transformations [volume, layer, head, dim] of the same architecture with random weights."""
    arrays = _transformer(story, story.settings.random_seed)
    return {name: values for name, values in arrays.items() if name != "embeddings"}


def _lookback(story: Story) -> Arrays:
    """Each head's mean look-back distance in tokens, as [layer, head]."""
    from bids_encoding.features.transformer import lookback_distances

    return lookback_distances(story.timeline, story.tools.model())


def _syntax(story: Story) -> Arrays:
    """Indicators of parts of speech and dependencies, as [volume, label]."""
    return syntax_features(story.timeline, story.tools.pipeline)


def _static(story: Story) -> Arrays:
    """Word vectors that do not depend on context, as [volume, dim]."""
    words, path = story.timeline.transcript.words, story.settings.word_vectors
    vectors = glove_vectors(words, path) if path else pipeline_vectors(words, story.tools.pipeline)
    return {
        "static": (word_matrix(story.timeline, story.settings.resampling) @ vectors).astype(
            np.float32
        )
    }


def _geometry(story: Story) -> Arrays:
    """Dissimilarities, correlations and autocorrelations of embeddings and transformations."""
    from bids_encoding.stats.geometry import describe_geometry

    arrays, spoken = story[TRANSFORMER], np.unique(story.timeline.volume_of_word)
    by_layer = arrays["transformations"].reshape(*arrays["embeddings"].shape[:2], -1)
    return describe_geometry(arrays["embeddings"], by_layer, spoken) | {"layers": arrays["layers"]}


def _decode(story: Story, heads: np.ndarray) -> Arrays:
    from bids_encoding.models.decoding import decode_heads, why_undecodable

    syntax, spoken = story[SYNTAX], np.unique(story.timeline.volume_of_word)
    columns = [syntax["labels"].tolist().index(name) for name in syntax["decoded"]]
    labels = syntax["syntax"][spoken][:, columns] > 0
    reasons = np.array([why_undecodable(present) or "" for present in labels.T])
    accuracy = np.full((heads.shape[1], len(columns)), np.nan)
    weights = np.full((*accuracy.shape, heads.shape[2]), np.nan, np.float32)
    if (usable := reasons == "").any():
        results = decode_heads(heads[spoken], labels[:, usable], story.tools.machine)
        for head, result in enumerate(track(results, heads.shape[1], "Decoding")):
            accuracy[head, usable], weights[head, usable] = result.accuracy, result.weights
    return {
        "accuracy": accuracy,
        "weights": weights,
        "dependencies": syntax["decoded"],
        "reasons": reasons,
    }


def _decoding(name: str, source: Product, *, shuffled: bool = False) -> Product:
    def compute(story: Story) -> Arrays:
        """Balanced accuracy [head, dependency], and decoder weights [head, dependency, dim]."""
        values = story[source]["transformations"]
        return _decode(
            story,
            values.reshape(len(values), -1)[
                :, head_columns(story, shuffled=shuffled, source=source)
            ],
        )

    return Product(name, compute, ("random_seed",) * shuffled, needs=(source, SYNTAX))


def _model_version(story: Story) -> dict[str, Any]:
    return {"language_model": story.tools.source.version}


def _pipeline_version(story: Story) -> dict[str, Any]:
    return {"spacy_pipeline": story.tools.pipeline_version}


def _vectors_version(story: Story) -> dict[str, Any]:
    path = story.settings.word_vectors
    return {"word_vectors": story.tools.digest(path) if path else story.tools.pipeline_version}


NUISANCE = Product("nuisance", _nuisance)
TRANSFORMER = Product("features", _transformer, WINDOW_SETTINGS, _model_version)
UNTRAINED = Product("untrained", _untrained, (*WINDOW_SETTINGS, "random_seed"), _model_version)
LOOKBACK = Product("lookback", _lookback, MODEL_SETTINGS, _model_version)
SYNTAX = Product("syntax", _syntax, ("spacy_pipeline",), _pipeline_version)
STATIC = Product(
    "static", _static, ("spacy_pipeline", "word_vectors", "resampling"), _vectors_version
)
GEOMETRY = Product("geometry", _geometry, needs=(TRANSFORMER,))
DECODING = _decoding("decoding", TRANSFORMER)
SHUFFLED_DECODING = _decoding("decodingShuffled", TRANSFORMER, shuffled=True)
UNTRAINED_DECODING = _decoding("decodingUntrained", UNTRAINED)

FEATURE_SETS = {
    "transformations": FeatureSet(TRANSFORMER, lambda story: story[TRANSFORMER]["transformations"]),
    "embeddings": FeatureSet(TRANSFORMER, lambda story: story[TRANSFORMER]["embeddings"]),
    "magnitudes": FeatureSet(
        TRANSFORMER, lambda story: np.linalg.norm(story[TRANSFORMER]["transformations"], axis=-1)
    ),
    "static": FeatureSet(STATIC, lambda story: story[STATIC]["static"]),
    "syntax": FeatureSet(SYNTAX, lambda story: story[SYNTAX]["syntax"]),
}


def feature_set(name: str, settings: Settings) -> FeatureSet:
    """Return one of the built-in feature sets, or one of the user's own."""
    if name in FEATURE_SETS:
        return FEATURE_SETS[name]

    def path(story: Story) -> Path:
        return Path(settings.feature_files[name].replace("{story}", story.label))

    def compute(story: Story) -> Arrays:
        """The user's own features, as [volume, column]."""
        return {
            name: user_features(path(story), story.timeline, settings.resampling).astype(np.float32)
        }

    product = Product(
        f"user{name}",
        compute,
        ("resampling",),
        lambda story: {f"{name} of {story.label}": story.tools.digest(path(story))},
    )
    return FeatureSet(product, lambda story: story[product][name])


def head_names(story: Story, source: Product = TRANSFORMER) -> list[str]:
    """Return the heads' names, by layer and then by head."""
    arrays = story[source]
    heads = range(1, arrays["transformations"].shape[2] + 1)
    return [f"L{layer:02d}H{head:02d}" for layer in arrays["layers"] for head in heads]


def head_columns(
    story: Story, *, shuffled: bool = False, source: Product = TRANSFORMER
) -> np.ndarray:
    """Return [head, dim] columns of the transformations. A shuffled head draws on its layer."""
    _, n_layers, n_heads, width = story[source]["transformations"].shape
    columns = np.arange(n_layers * n_heads * width).reshape(n_layers, -1)
    if shuffled:
        columns = np.random.default_rng(story.settings.random_seed).permuted(columns, axis=1)
    return columns.reshape(-1, width)
