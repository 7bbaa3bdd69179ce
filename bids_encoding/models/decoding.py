"""Decoding binary labels from single heads, with all of a head's regressions solved at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine
from bids_encoding.models.algebra import product
from bids_encoding.models.folds import complement, contiguous

N_FOLDS = 5
FEWEST_EXAMPLES = 10
# The paper's 11 values of C run from 1e-30 to 1e30 in steps of 1e6. The five below 1 are the
# limit in which the weights point from one class's mean to the other's, and the five above 1
# are the limit of no penalty. One value stands for each limit.
PENALTIES = (1e-6, 1.0, 1e6)
MOST_STEPS = 100


@dataclass(frozen=True)
class Decoding:
    """One head's results.

    Attributes:
        accuracy: [label], the mean balanced accuracy over the outer folds.
        weights: [label, column], fitted on all rows with the penalty that scored best.
    """

    accuracy: np.ndarray
    weights: np.ndarray


def why_undecodable(present: np.ndarray) -> str | None:
    """Say why a [row] label cannot be decoded, or return None if it can."""
    fewest = min(int(present.sum()), int((~present).sum()))
    if fewest < FEWEST_EXAMPLES:
        return (
            f"present in {present.sum()} of {len(present)} volumes; decoding needs "
            f"{FEWEST_EXAMPLES} with it and {FEWEST_EXAMPLES} without"
        )
    train, _ = _nested_masks(len(present))
    if not ((train & present).any(-1) & (train & ~present).any(-1)).all():
        return "confined to one stretch of the story, so some training folds have one class"
    return None


def decode_heads(heads: np.ndarray, labels: np.ndarray, machine: Machine) -> Iterator[Decoding]:
    """Run the nested search of balanced L2 logistic regression for each head.

    Args:
        heads: [row, head, column].
        labels: [row, label], all of them decodable.
        machine: Where to compute.
    """
    train, test = (torch.as_tensor(m, device=machine.device) for m in _nested_masks(len(labels)))
    signs = torch.as_tensor(2.0 * labels.T - 1, device=machine.device)[:, None, None]
    learn, judge = _balanced(train, signs), _balanced(test, signs)
    learn *= train.sum(-1, keepdim=True)
    everything = _balanced(torch.ones_like(train[:1, :1]), signs) * len(labels)

    def decode(head: int) -> Decoding:
        values = torch.as_tensor(heads[:, head], device=machine.device).double()
        regression = _Regression(values)
        whole = torch.stack(regression.path(everything, signs))
        # Each fold starts from the fit that contains it. The optimum is unique, so this saves
        # steps and lets nothing leak.
        outer = torch.stack(regression.path(learn[:, :, :1], signs, whole))
        inner = torch.stack(regression.path(learn[:, :, 1:], signs, outer))
        margins = product(torch.cat([outer, inner], dim=3).flatten(0, 3), regression.design.T)
        correct = (margins.view(len(PENALTIES), *learn.shape) > 0) == (signs > 0)
        scores = (correct * judge).sum(-1)  # [penalty, label, outer fold, 1 + inner fold]
        best = scores[..., 1:].mean(-1).round(decimals=12).argmax(0, keepdim=True)
        overall = scores[..., 0].mean(-1).round(decimals=12).argmax(0)
        return Decoding(
            scores[..., 0].gather(0, best)[0].mean(-1).numpy(force=True),
            whole[overall, torch.arange(len(overall)), 0, 0, :-1].numpy(force=True),
        )

    return machine.stream(decode, range(heads.shape[1]))


def _nested_masks(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return training and test masks [outer fold, 1 + inner fold, row]."""
    train, test = np.zeros((2, N_FOLDS, 1 + N_FOLDS, n_rows), bool)
    for i, held in enumerate(contiguous(n_rows, N_FOLDS)):
        kept = complement(held, n_rows)
        train[i, :, kept], test[i, 0, held] = True, True
        for j, inner in enumerate(contiguous(len(kept), N_FOLDS), start=1):
            train[i, j, kept[inner]], test[i, j, kept[inner]] = False, True
    return train, test


def _balanced(masks: Tensor, signs: Tensor) -> Tensor:
    """Weigh the masked rows so that the classes present count equally and sum to 1."""
    classes = [(masks & (signs == sign)).double() for sign in (-1, 1)]
    weights = torch.stack([c / c.sum(-1, keepdim=True).clamp(min=1) for c in classes]).sum(0)
    return weights / weights.sum(-1, keepdim=True)


class _Regression:
    """Logistic regressions that share one design and differ in labels and row weights."""

    def __init__(self, values: Tensor) -> None:
        self.design = torch.hstack([values - values.mean(0), torch.ones_like(values[:, :1])])
        width = self.design.shape[1]
        self._penalised = (torch.arange(width, device=values.device) < width - 1).double()
        # With every row's outer product at hand, all Hessians are one matrix product.
        upper = torch.triu_indices(width, width, device=values.device)
        self._outer = self.design[:, upper[0]] * self.design[:, upper[1]]
        places = upper.new_empty(width, width)
        places[upper[0], upper[1]] = places[upper[1], upper[0]] = torch.arange(len(upper[0])).to(
            upper
        )
        self._places = places.flatten()

    def path(self, weights: Tensor, signs: Tensor, starts: Tensor | None = None) -> list[Tensor]:
        """Return [..., column] coefficients at each penalty, for [..., row] weights."""
        shape = (*weights.shape[:-1], self.design.shape[1])
        flat_signs = signs.expand_as(weights).flatten(0, -2)
        path = []
        for i, penalty in enumerate(PENALTIES):
            start = weights.new_zeros(shape) if starts is None else starts[i].expand(shape)
            fitted = self._minimise(weights.flatten(0, -2), flat_signs, penalty, start)
            path.append(fitted.view(shape))
        return path

    def _minimise(self, weights: Tensor, signs: Tensor, penalty: float, start: Tensor) -> Tensor:
        """Take damped Newton steps, and retire each problem when it has converged."""
        ridge = self._penalised / penalty
        solution = start.flatten(0, -2).clone()
        active = torch.arange(len(solution), device=solution.device)
        for _ in range(MOST_STEPS):
            coef, weight, sign = solution[active], weights[active], signs[active]
            margin = sign * product(coef, self.design.T)
            error = torch.sigmoid(-margin)
            gradient = ridge * coef - product(weight * sign * error, self.design)
            step = self._newton_step(weight * error * (1 - error), ridge, gradient)
            gain = (step * gradient).sum(1)
            change = sign * product(step, self.design.T)

            loss = _loss(margin, weight, coef, ridge)
            size = torch.ones_like(gain)
            trying = torch.arange(len(size), device=size.device)
            for _ in range(40):
                part = size[trying, None]
                moved = _loss(
                    margin[trying] - part * change[trying],
                    weight[trying],
                    coef[trying] - part * step[trying],
                    ridge,
                )
                trying = trying[moved > loss[trying] * (1 + 1e-12)]
                if not len(trying):
                    break
                size[trying] /= 2
            solution[active] = coef - size[:, None] * step
            # Convergence is quadratic, so the step just taken leaves about the square of this.
            active = active[gain > 1e-5 * loss]
            if not len(active):
                break
        return solution

    def _newton_step(self, curvature: Tensor, ridge: Tensor, gradient: Tensor) -> Tensor:
        packed = product(curvature, self._outer)
        steps = []
        size = 32 if packed.is_cpu else len(packed)
        for some, right in zip(packed.split(size), gradient.split(size), strict=True):
            hessians = some.index_select(1, self._places).unflatten(1, (len(ridge), len(ridge)))
            hessians.diagonal(dim1=1, dim2=2).add_(ridge + 1e-10)
            factors = torch.linalg.cholesky(hessians.mT)
            half = torch.linalg.solve_triangular(factors, right[..., None], upper=False)
            steps.append(torch.linalg.solve_triangular(factors.mT, half, upper=True)[..., 0])
        return torch.cat(steps)


def _loss(margin: Tensor, weight: Tensor, coef: Tensor, ridge: Tensor) -> Tensor:
    fit = (weight * torch.nn.functional.logsigmoid(margin)).sum(1)
    return (ridge * coef.square()).sum(1) / 2 - fit
