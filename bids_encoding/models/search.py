"""The paper's estimator: for each target, the best of many candidate band weightings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from himalaya.kernel_ridge import generate_dirichlet_samples
from torch import Tensor

from bids_encoding.machine import Machine, spans
from bids_encoding.models.algebra import product, unit_columns
from bids_encoding.models.bands import Band
from bids_encoding.models.folds import Fold, complement
from bids_encoding.models.kernels import Kernels, Split, mix

# Operators of length 1 are reproduced to within this, which moves a correlation by about 1e-5.
OPERATOR_TOLERANCE = 3e-5
CACHED_VALUES = 2**18

Duals = Callable[[int], Tensor]
"""Given a block's number, returns its dual weights [band, coordinate, target]."""


def draw_candidates(n_candidates: int, n_bands: int, seed: int) -> np.ndarray:
    """Return [candidate, band] weightings as himalaya's search draws them, the first equal."""
    drawn = generate_dirichlet_samples(n_candidates, n_bands, [0.1, 1.0], random_state=seed)
    candidates = np.array(drawn.tolist())
    candidates[0] = 1 / n_bands
    return candidates


@dataclass(frozen=True)
class Search:
    """Chooses by the joint prediction's correlation in the inner folds."""

    n_candidates: int = 100
    seed: int = 0

    def prepare(self, bands: Sequence[Band]) -> Sequence[Band]:
        """Return the bands as they are: this estimator has no prior over delays."""
        return bands

    def solve(
        self, kernels: Kernels, fold: Fold, split: Split, blocks: list[Tensor], machine: Machine
    ) -> Duals:
        """Choose a candidate for every target in the [train, target] blocks, and refit."""
        drawn = draw_candidates(self.n_candidates, len(split.within), self.seed)
        candidates = torch.as_tensor(drawn, device=machine.device)
        scores = sum(
            _validate(kernels, fold, held, candidates, blocks, machine) for held in fold.inner
        )
        choice = torch.as_tensor(scores).argmax(1)

        widths = [block.shape[1] for block in blocks]
        duals = split.within.new_empty(sum(widths), split.within.shape[1])
        for rows, block in zip(duals.split(widths), blocks, strict=True):
            rows.copy_(split.to_coordinates(block.double()).T)

        def refit(candidate: int) -> None:
            chosen = (choice == candidate).nonzero()[:, 0]
            duals[chosen] = split.solve(candidates[[candidate]], duals[chosen].T[None])[0].T

        machine.map(refit, choice.unique().tolist())
        by_block, weights = duals.split(widths), candidates[choice].split(widths)
        return lambda block: weights[block].T[:, None] * by_block[block].T


def _validate(
    kernels: Kernels,
    fold: Fold,
    held: np.ndarray,
    candidates: Tensor,
    blocks: list[Tensor],
    machine: Machine,
) -> Tensor:
    """Return [target, candidate] correlations on one inner validation set."""
    kept = complement(held, len(fold.train))
    split = kernels.split(fold.train[kept], fold.train[held])
    operators, mixtures = _compress(_operators(split, candidates, machine), machine)
    stacked = operators.flatten(0, 1)

    def score(block: Tensor) -> Tensor:
        predicted = product(split.to_coordinates(block[kept]).T, stacked.T)
        predicted = predicted.unflatten(1, operators.shape[:2])
        covariance = product(predicted, unit_columns(block[held]).T.contiguous()[..., None])[..., 0]
        if mixtures is None:
            length = torch.linalg.vector_norm(predicted, dim=2)
        else:
            covariance = product(covariance, mixtures.T)
            step = _piece(len(mixtures) * len(held), machine)
            length = torch.cat(
                [
                    torch.linalg.vector_norm(product(mixtures, piece), dim=2)
                    for piece in predicted.split(step)
                ]
            )
        return covariance / length.where(length > 0, 1)

    return torch.cat(machine.map(score, blocks))


def _operators(split: Split, candidates: Tensor, machine: Machine) -> Tensor:
    """Return [candidate, test, coordinate] maps from training targets to centred predictions.

    They depend on the story alone, so all subjects share them. Correlation ignores scale, so
    each has length 1, and float32 then serves however small a candidate's weights are.
    """
    across = split.across - split.across.mean(1, keepdim=True)
    operators = across.new_empty((len(candidates), *across.shape[1:]), dtype=torch.float32)

    def fill(some: slice) -> None:
        solved = split.solve(candidates[some], mix(candidates[some], across).mT).mT
        length = torch.linalg.vector_norm(solved, dim=(1, 2), keepdim=True)
        operators[some] = solved.div_(length.where(length > 0, 1))

    machine.map(fill, spans(len(candidates), _piece(split.within[0].numel(), machine)))
    return operators


def _compress(operators: Tensor, machine: Machine) -> tuple[Tensor, Tensor | None]:
    """Write the operators as [candidate, basis] mixtures of a few, where that saves work.

    When one band is much wider than the others, 100 operators span about 30 dimensions.
    """
    flat = operators.flatten(1)
    pieces = flat.split(_piece(len(flat), machine), dim=1)

    def inner_products(piece: Tensor) -> np.ndarray:
        exact = piece.double()
        return product(exact, exact.T).numpy(force=True)

    variances, directions = np.linalg.eigh(sum(machine.stream(inner_products, pieces)))
    lost = (directions**2 * variances).cumsum(axis=1).max(axis=0)
    rank = max(1, int((lost > OPERATOR_TOLERANCE**2).sum()))
    n_candidates, _, n_coordinates = operators.shape
    if rank * (n_coordinates + n_candidates) >= n_candidates * n_coordinates:
        return operators, None
    mixtures = torch.as_tensor(directions[:, -rank:]).to(flat).contiguous()
    basis = torch.hstack(machine.map(lambda piece: product(mixtures.T, piece), pieces))
    return basis.unflatten(1, operators.shape[1:]), mixtures


def _piece(values_per_item: int, machine: Machine) -> int:
    """Return how many items to take at once: a cache's worth, or enough to fill a GPU."""
    budget = CACHED_VALUES if machine.device == "cpu" else 2**28
    return max(1, budget // values_per_item)
