"""Transformations, embeddings and look-back distances of a story."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from bids_encoding.dataset.timeline import Timeline, to_volumes
from bids_encoding.errors import DataError
from bids_encoding.features.language_model import LanguageModel
from bids_encoding.features.resampling import word_matrix
from bids_encoding.features.windows import Window, batches, context_windows, fixed_windows
from bids_encoding.progress import track

Result = TypeVar("Result")
LOOKBACK_TOKENS = 128


def transformer_features(
    timeline: Timeline, model: LanguageModel, context: float, resampling: str
) -> dict[str, np.ndarray]:
    """Return transformations [volume, layer, head, dim] and embeddings [volume, layer, dim]."""
    earlier = max(1, to_volumes(context, timeline.tr)) if context else 0
    windows = context_windows(timeline, model.tokenizer, earlier, model.longest_window)
    n_tokens = np.bincount(np.concatenate([window.words for window in windows]))
    weights = (word_matrix(timeline, resampling, n_tokens) / n_tokens).tocsc()

    def run(batch: list[Window]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        found = model.run([w.ids for w in batch], [w.current for w in batch])
        shares = weights[:, np.concatenate([window.words for window in batch])].tocsr()
        volumes = np.flatnonzero(np.diff(shares.indptr))
        dense = shares[volumes].toarray().astype(np.float32)
        values = {
            "transformations": found.transformations.unflatten(2, (model.n_heads, -1)),
            "embeddings": found.embeddings,
        }
        return volumes, {k: np.tensordot(dense, v.numpy(force=True), 1) for k, v in values.items()}

    model.want_attention(False)
    features: dict[str, np.ndarray] = {}
    for volumes, parts in _over_batches(run, windows, model, "Language model"):
        for name, part in parts.items():
            if not np.isfinite(part).all():
                raise DataError(
                    f"{model.name} gave values that are not finite. Use --precision float32."
                )
            if name not in features:
                features[name] = np.zeros((timeline.n_volumes, *part.shape[1:]), np.float32)
            features[name][volumes] += part
    return {**features, "layers": np.array(model.layers)}


def lookback_distances(timeline: Timeline, model: LanguageModel) -> dict[str, np.ndarray]:
    """Return [layer, head]: how many tokens back a head attends, on average over volumes."""
    windows = fixed_windows(timeline, model.tokenizer, LOOKBACK_TOKENS, model.longest_window)

    def run(batch: list[Window]) -> np.ndarray:
        positions = [window.current for window in batch]
        attention = model.run([w.ids for w in batch], positions, attention=True).attention
        if attention is None:
            raise DataError(f"{model.name} does not return its attention weights.")
        weights = np.vstack([_distance_weights(window, attention.shape[-1]) for window in batch])
        return np.einsum("tlhp,tp->lh", attention.numpy(force=True), weights)

    model.want_attention(True)
    total = np.sum(list(_over_batches(run, windows, model, "Look-back distances")), axis=0)
    return {"distance": total / len(windows)}


def _distance_weights(window: Window, width: int) -> np.ndarray:
    """Return [current token, position] distances back to words, over the number of tokens."""
    distance = (window.current[:, None] - np.arange(len(window.ids))).clip(0) * window.spoken
    return np.pad(distance / len(window.current), [(0, 0), (0, width - len(window.ids))])


def _over_batches(
    run: Callable[[list[Window]], Result],
    windows: Sequence[Window],
    model: LanguageModel,
    label: str,
) -> Iterator[Result]:
    groups = batches(windows, 1024 if model.machine.device == "cpu" else 16384)
    return track(model.machine.stream(run, groups), len(groups), label)
