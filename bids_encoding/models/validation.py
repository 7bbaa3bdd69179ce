"""The candidates' scores on one inner validation set: roughly for all, or exactly for one."""

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from torch import Tensor

from bids_encoding.machine import Machine, spans
from bids_encoding.models.algebra import product, rough_dtype, unit_columns
from bids_encoding.models.kernels import Split

# Rough scores come from operators of length 1 that are reproduced to within this.
TOLERANCE = 0.01
# A rough score is trusted to within this many times the error that white noise would give it.
MARGIN = 6
TINY = 1e-14
CACHED_VALUES = 2**19


class Validation:
    """Every candidate's operator: the map from training targets to centred predictions.

    Operators depend on the story alone, so all subjects share them. They are also nearly
    dependent: mixtures of 20 to 50 principal components come close to all 100.
    """

    def __init__(
        self, split: Split, kept: np.ndarray, held: np.ndarray, candidates: Tensor, machine: Machine
    ) -> None:
        self._split, self._kept, self._held = split, kept, held
        self._operators = _operators(split, candidates, machine)
        components, self._mixtures, doubts = _compress(self._operators, machine)
        # The first component is blank, and keeps a place for the held-out series.
        self._components = torch.cat([0 * components[:1], components]).to(rough_dtype(components))
        self._doubts = doubts * MARGIN / len(held) ** 0.5
        self._pairs = (self._mixtures[:, :, None] * self._mixtures[:, None]).flatten(1)

    def arrange(self, block: Tensor) -> Tensor:
        """Turn [train, target] into [target, coordinate + held]: what to learn, and to predict."""
        learned = self._split.to_coordinates(block[self._kept])
        return torch.hstack([learned.T, unit_columns(block[self._held]).T])

    def roughly(self, arranged: Tensor) -> tuple[Tensor, Tensor]:
        """Return [target, candidate] correlations, and the factors on their operators' errors."""
        learned, actual = self._halves(arranged)
        parts = product(learned.to(self._components), self._components.flatten(0, 1).T)
        parts = parts.float().unflatten(1, self._components.shape[:2])
        parts[:, 0] = actual
        inner = product(parts, parts[:, 1:].mT)
        covariance = product(inner[:, 0], self._mixtures.T)
        squares = product(inner[:, 1:].flatten(1), self._pairs.T)
        inverse = squares.rsqrt().where(squares > 0, 0)
        return covariance * inverse, inverse * learned.square().mean(1, keepdim=True).sqrt()

    def doubt(self, leaders: Tensor, factors: Tensor) -> Tensor:
        """Return [target, candidate] bounds on the error of each rough gap to a target's leader."""
        return self._doubts[leaders] * factors.maximum(factors.gather(1, leaders[:, None]))

    def exactly(self, candidate: int, arranged: Tensor) -> Tensor:
        """Return [target] correlations. In float64 a tie does not depend on the other targets."""
        learned, actual = self._halves(arranged)
        predicted = product(learned, self._operators[candidate].double().T)
        length = torch.linalg.vector_norm(predicted, dim=1)
        return predicted.mul_(actual).sum(1).div_(length).nan_to_num_()

    def _halves(self, arranged: Tensor) -> tuple[Tensor, Tensor]:
        """Undo `arrange`: return [target, coordinate] to learn and [target, held] to predict."""
        return arranged[:, : -len(self._held)], arranged[:, -len(self._held) :]


def _operators(split: Split, candidates: Tensor, machine: Machine) -> Tensor:
    """Return [candidate, held, coordinate].

    Correlation ignores scale, so each has length 1, and float32 then serves however small a
    candidate's weights are.
    """
    # Float32 cannot hold the smallest weights. Those of constant bands, and those far below
    # another's, change nothing. Where all that remain are tiny, only their ratios matter.
    live = candidates * (split.system.traces > 0)
    largest = live.amax(1, keepdim=True)
    live = (live * (TINY / largest).clamp(min=1)).where(live > TINY * largest, 0)
    operators = live.new_empty((len(live), *split.across.shape[1:]), dtype=torch.float32)

    def fill(some: slice) -> None:
        solved = split.system.operators(live[some])
        length = torch.linalg.vector_norm(solved, dim=(1, 2), keepdim=True)
        torch.div(solved, length.where(length > 0, 1), out=operators[some])

    machine.map(fill, spans(len(live), _piece(operators[0].numel(), machine)))
    return operators


def _compress(operators: Tensor, machine: Machine) -> tuple[Tensor, Tensor, Tensor]:
    """Return components, [candidate, component] mixtures and [candidate, candidate] doubts.

    A doubt is the size of what the mixtures miss of the difference between two operators.
    """
    flat = operators.flatten(1)
    pieces = flat.split(_piece(len(flat), machine), dim=1)

    def inner_products(piece: Tensor) -> np.ndarray:
        exact = piece.double()
        return product(exact, exact.T).numpy(force=True)

    variances, directions = np.linalg.eigh(sum(machine.stream(inner_products, pieces)))
    positions = directions * np.sqrt(variances.clip(0))
    rank = max(1, int(((positions**2).cumsum(axis=1).max(axis=0) > TOLERANCE**2).sum()))
    # Rounding, and what two operators both miss, move their gap by a share of their distance.
    positions[:, -rank:] *= TOLERANCE / 3
    doubts = torch.as_tensor(squareform(pdist(positions))).to(flat)
    mixtures = torch.as_tensor(directions[:, -rank:]).to(flat).contiguous()
    components = torch.hstack(machine.map(lambda piece: product(mixtures.T, piece), pieces))
    return components.unflatten(1, operators.shape[1:]), mixtures, doubts


def _piece(values_per_item: int, machine: Machine) -> int:
    """Return how many items to take at once: a cache's worth, or enough to fill a GPU."""
    budget = CACHED_VALUES if machine.device == "cpu" else 2**27
    return max(1, budget // values_per_item)
