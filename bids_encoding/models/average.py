"""An estimator that averages over band weightings, so that no target's noise picks one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine
from bids_encoding.models.algebra import product
from bids_encoding.models.bands import Band
from bids_encoding.models.folds import Fold
from bids_encoding.models.kernels import Kernels, Split
from bids_encoding.models.search import Duals, draw_candidates

# The prior variance of all bands together, in units of the noise's.
SIGNAL_TO_NOISE = 0.5
# The haemodynamic response changes over seconds, so weights at nearby delays are alike.
RESPONSE_SECONDS = 3.0


@dataclass(frozen=True)
class Average:
    """The mean of the ridge solutions of all candidates, with every band scaled to variance 1.

    Attributes:
        delays: In seconds.
    """

    delays: Sequence[float]
    n_candidates: int = 100
    seed: int = 0

    def prepare(self, bands: Sequence[Band]) -> Sequence[Band]:
        """Give the bands a Gaussian prior covariance between delays."""
        gaps = np.subtract.outer(self.delays, self.delays)
        variances, directions = np.linalg.eigh(np.exp(-0.5 * (gaps / RESPONSE_SECONDS) ** 2))
        root = directions * np.sqrt(variances.clip(0)) @ directions.T
        return [replace(band, mixing=root) for band in bands]

    def solve(
        self, kernels: Kernels, fold: Fold, split: Split, blocks: list[Tensor], machine: Machine
    ) -> Duals:
        """Build one operator for each band, which then serves every target."""
        variance = split.within.diagonal(dim1=1, dim2=2).sum(1) / len(fold.train)
        drawn = draw_candidates(self.n_candidates, len(variance), self.seed)
        candidates = torch.as_tensor(drawn).to(variance) * SIGNAL_TO_NOISE
        candidates = candidates / variance.where(variance > 0, 1)
        identity = torch.eye(split.within.shape[1]).to(variance)

        def weighted_inverse(weights: Tensor) -> Tensor:
            return weights[:, None, None] * split.solve(weights[None], identity[None])

        operators = sum(machine.stream(weighted_inverse, candidates), 0 * split.within)
        operators /= len(candidates)
        return lambda block: product(operators, split.to_coordinates(blocks[block].double()))
