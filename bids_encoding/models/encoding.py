"""Cross-validated banded ridge, for any number of subjects who share one design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine, serial_libraries, spans
from bids_encoding.models.algebra import product, unit_columns
from bids_encoding.models.bands import Band
from bids_encoding.models.folds import Fold
from bids_encoding.models.heads import score_heads
from bids_encoding.models.kernels import Kernels, Split
from bids_encoding.models.search import Duals

Teachers = Callable[[np.ndarray], Sequence[np.ndarray]]
"""Given the training rows, returns the [train, target] series that each subject learns from."""


class Estimator(Protocol):
    """A way to turn training targets into dual weights."""

    def solve(
        self, kernels: Kernels, fold: Fold, split: Split, blocks: list[Tensor], machine: Machine
    ) -> Duals:
        """Fit blocks of centred [train, target] series."""


@dataclass(frozen=True)
class Request:
    """What to take from a fit, beyond its scores.

    Attributes:
        n_main: How many of the first bands are of interest. The others are nuisance.
        heads: [head, column], columns of the first band to score on their own.
        duals: Keep the first band's dual weights.
        predictions: Keep the main bands' held-out predictions.
    """

    n_main: int = 1
    heads: np.ndarray | None = None
    duals: bool = False
    predictions: bool = False


@dataclass
class Encoding:
    """One subject's results. Scores are means over stretches, and NaN for a missing target.

    Attributes:
        r: [story, target], for the main bands' prediction.
        r_joint: [story, target], for all bands together.
        r_split: [story, main band, target], each main band's part of `r`.
        heads: [story, head, target].
        duals: [train of every fold, target], in float64.
        predictions: [row, target], each stretch at an arbitrary scale.
    """

    r: np.ndarray
    r_joint: np.ndarray
    r_split: np.ndarray
    heads: np.ndarray
    duals: np.ndarray = field(repr=False)
    predictions: np.ndarray = field(repr=False)


def cut_targets(series: Sequence[np.ndarray], machine: Machine) -> list[tuple[int, slice]]:
    """Cut each subject's targets into blocks, so that no number depends on the other subjects."""
    size = 256 if machine.device == "cpu" else 4096
    return [(i, some) for i, values in enumerate(series) for some in spans(values.shape[1], size)]


def load_block(values: np.ndarray, device: str) -> Tensor:
    """Return centred float32 targets, with zeros for missing ones."""
    block = torch.tensor(values, device=device)
    return (block - block.mean(0)).float().nan_to_num_()


@serial_libraries()
def encode(
    bands: Sequence[Band],
    folds: Sequence[Fold],
    series: Sequence[np.ndarray],
    estimator: Estimator,
    machine: Machine,
    request: Request = Request(),
    teachers: Teachers | None = None,
) -> list[Encoding]:
    """Fit and score every subject's [row, target] series."""
    blocks = cut_targets(series, machine)
    results = [_blank(values.shape, folds, request) for values in series]
    counts = np.bincount([story for fold in folds for story, _ in fold.stretches])

    def fit_fold(fold: Fold, dual_rows: slice) -> None:
        taught = teachers(fold.train) if teachers else None

        def training(block: tuple[int, slice]) -> Tensor:
            i, some = block
            values = series[i][fold.train, some] if taught is None else taught[i][:, some]
            return load_block(values, machine.device)

        kernels = Kernels(bands, fold.train, machine)
        split = kernels.split(fold.train, fold.test)
        duals = estimator.solve(kernels, fold, split, machine.map(training, blocks), machine)

        def evaluate(number: int) -> tuple[Tensor, Tensor] | None:
            i, some = blocks[number]
            result, weights = results[i], duals(number)
            actual = load_block(series[i][fold.test, some], machine.device)
            _score(product(split.across, weights), actual, fold, request, result, some)
            if request.duals:
                result.duals[dual_rows, some] = split.to_rows(weights[0]).numpy(force=True)
            if request.heads is None:
                return None
            # A band's weight can be as small as 1e-40, which float32 does not hold.
            peak = weights[0].abs().amax(0)
            return (weights[0] / peak.where(peak > 0, 1)).float(), actual

        kept = [pair for pair in machine.map(evaluate, range(len(blocks))) if pair]
        if request.heads is not None:
            scored = score_heads(bands[0], request.heads, fold, split, kept, machine)
            for (i, some), scores in zip(blocks, scored, strict=True):
                for (story, _), values in zip(fold.stretches, scores, strict=True):
                    results[i].heads[story, :, some] += values.numpy(force=True)

    ends = np.cumsum([len(fold.train) for fold in folds])
    for fold, end in zip(folds, ends, strict=True):
        fit_fold(fold, slice(end - len(fold.train), end))
    for result, values in zip(results, series, strict=True):
        missing = ~(np.ptp(values, axis=0) > 0)
        for total in (result.r, result.r_joint, result.r_split, result.heads):
            total.T[...] /= counts
            total[..., missing] = np.nan
        result.duals[:, missing] = result.predictions[:, missing] = np.nan
    return results


def _blank(shape: tuple[int, ...], folds: Sequence[Fold], request: Request) -> Encoding:
    n_rows, n_targets = shape
    n_stories = 1 + max(story for fold in folds for story, _ in fold.stretches)
    n_heads = 0 if request.heads is None else len(request.heads)
    return Encoding(
        r=np.zeros((n_stories, n_targets)),
        r_joint=np.zeros((n_stories, n_targets)),
        r_split=np.zeros((n_stories, request.n_main, n_targets)),
        heads=np.zeros((n_stories, n_heads, n_targets), np.float32),
        duals=np.zeros((request.duals * sum(len(fold.train) for fold in folds), n_targets)),
        predictions=np.zeros((request.predictions * n_rows, n_targets), np.float32),
    )


def _score(
    predicted: Tensor, actual: Tensor, fold: Fold, request: Request, result: Encoding, some: slice
) -> None:
    """Add the scores of [band, test, target] predictions to a subject's totals."""
    for story, stretch in fold.stretches:
        target = unit_columns(actual[stretch].double())
        parts = predicted[:, stretch]
        parts -= parts.mean(1, keepdim=True)
        main = parts[: request.n_main].sum(0)
        length = main.square().sum(0).sqrt()
        length = length.where(length > 0, 1)
        shares = ((parts[: request.n_main] * target).sum(1) / length).numpy(force=True)
        result.r_split[story, :, some] += shares
        result.r[story, some] += shares.sum(0)
        joint = (unit_columns(parts.sum(0)) * target).sum(0)
        result.r_joint[story, some] += joint.numpy(force=True)
        if request.predictions:
            result.predictions[fold.test[stretch], some] = (main / length).numpy(force=True)
