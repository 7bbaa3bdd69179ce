"""An estimator that averages over band weightings, so that no target's noise picks one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bids_encoding.machine import Machine
from bids_encoding.models.algebra import product
from bids_encoding.models.folds import Fold
from bids_encoding.models.kernels import Kernels, Split
from bids_encoding.models.search import Duals, draw_candidates

# The prior variance of all bands together, in units of the noise's.
SIGNAL_TO_NOISE = 0.5


@dataclass(frozen=True)
class Average:
    """The mean of the ridge solutions of all candidates, with every band scaled to variance 1."""

    n_candidates: int = 100
    seed: int = 0

    def solve(
        self, kernels: Kernels, fold: Fold, split: Split, blocks: list[Tensor], machine: Machine
    ) -> Duals:
        """Build one operator for each band, which then serves every target."""
        variance = split.system.traces / len(fold.train)
        drawn = draw_candidates(self.n_candidates, len(variance), self.seed)
        candidates = torch.as_tensor(drawn).to(variance) * SIGNAL_TO_NOISE
        candidates = candidates / variance.where(variance > 0, 1)
        identity = torch.eye(split.across.shape[2]).to(variance)

        def invert(weights: Tensor) -> Tensor:
            return split.system.solve(weights[None], identity[None])

        operators = identity.new_zeros(len(variance), *identity.shape)
        for weights, inverse in zip(candidates, machine.stream(invert, candidates), strict=True):
            operators.addcmul_(weights[:, None, None] / len(candidates), inverse)
        return lambda block: product(operators, split.to_coordinates(blocks[block].double()))
