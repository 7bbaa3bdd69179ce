"""The paper's estimator: for each target, the best of many candidate band weightings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from himalaya.kernel_ridge import generate_dirichlet_samples
from torch import Tensor

from bids_encoding.machine import Machine, spans
from bids_encoding.models.folds import Fold, complement
from bids_encoding.models.kernels import Kernels, Split
from bids_encoding.models.validation import Validation

# Blocks are rescored together up to this many values, so that each candidate has many targets.
GROUP_VALUES = 2**22
# Rough scores this close may be out of order from rounding alone.
ROUNDING = 1e-5
REFITTED_TARGETS = 2048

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

    def solve(
        self, kernels: Kernels, fold: Fold, split: Split, blocks: list[Tensor], machine: Machine
    ) -> Duals:
        """Choose a candidate for every target in the [train, target] blocks, and refit."""
        drawn = draw_candidates(self.n_candidates, len(split.across), self.seed)
        candidates = torch.as_tensor(drawn, device=machine.device)
        choice = _search(kernels, fold, candidates, blocks, machine)

        widths = [block.shape[1] for block in blocks]
        duals = split.across.new_empty(sum(widths), split.across.shape[2])
        by_block, weights = duals.split(widths), candidates[choice].split(widths)

        def load(block: int) -> None:
            by_block[block].copy_(split.to_coordinates(blocks[block].double()).T)

        def refit(candidate: int) -> None:
            for chosen in (choice == candidate).nonzero()[:, 0].split(REFITTED_TARGETS):
                solved = split.system.solve(candidates[[candidate]], duals[None, chosen])
                duals[chosen] = solved[0]

        machine.map(load, range(len(blocks)))
        machine.map(refit, choice.unique().tolist())
        return lambda block: (weights[block].T[..., None] * by_block[block]).mT


def _search(
    kernels: Kernels, fold: Fold, candidates: Tensor, blocks: list[Tensor], machine: Machine
) -> Tensor:
    """Return each target's best candidate."""

    def cut(held: np.ndarray) -> tuple[Split, np.ndarray, np.ndarray]:
        kept = complement(held, len(fold.train))
        return kernels.split(fold.train[kept], fold.train[held]), kept, held

    validations = [Validation(*one, candidates, machine) for one in machine.map(cut, fold.inner)]
    values = GROUP_VALUES if machine.device == "cpu" else 16 * GROUP_VALUES
    groups = spans(len(blocks), max(1, values // blocks[0].numel()))
    return torch.cat([_choose(validations, blocks[some], machine) for some in groups])


def _choose(validations: Sequence[Validation], blocks: list[Tensor], machine: Machine) -> Tensor:
    """Score all candidates roughly, and then exactly those that could still be the best."""

    def screen(block: Tensor) -> tuple[Tensor, ...]:
        arranged = [validation.arrange(block) for validation in validations]
        contending = _contenders(validations, arranged)
        undecided = contending.sum(1) > 1
        return contending, undecided, *(both[undecided].double() for both in arranged)

    contending, undecided, *arranged = map(
        torch.cat, zip(*machine.map(screen, blocks), strict=True)
    )
    rivals = contending[undecided].T
    scores = torch.full_like(rivals, -torch.inf, dtype=torch.float64)

    def rescore(some: slice) -> None:
        for candidate in range(some.start, some.stop):
            if len(targets := rivals[candidate].nonzero()[:, 0]):
                pairs = zip(validations, arranged, strict=True)
                scores[candidate, targets] = sum(v.exactly(candidate, x[targets]) for v, x in pairs)

    machine.map(rescore, spans(len(rivals), 10))
    choice = contending.byte().argmax(1)
    choice[undecided] = scores.round(decimals=12).argmax(0)
    return choice


def _contenders(validations: Sequence[Validation], arranged: list[Tensor]) -> Tensor:
    """Return [target, candidate]: whether the gap to the leader is within its possible error."""
    rough = [one.roughly(both) for one, both in zip(validations, arranged, strict=True)]
    scores = torch.stack([scores for scores, _ in rough]).sum(0)
    best, leaders = scores.max(1)
    doubt = sum(one.doubt(leaders, by) for one, (_, by) in zip(validations, rough, strict=True))
    contending = best[:, None] - scores <= doubt + ROUNDING
    # A missing target scores 0 with every candidate, and takes the first.
    contending[:, 1:] &= scores.any(1, keepdim=True)
    return contending
