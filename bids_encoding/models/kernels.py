"""The ridge problem of one training set, in the smaller of its two forms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine
from bids_encoding.models.algebra import product
from bids_encoding.models.bands import Band


@dataclass(frozen=True)
class Split:
    """Kernels between training rows, and from them to test rows.

    With more rows than columns, the training rows are replaced by their coordinates in an
    orthonormal basis of the design's columns. The solution is the same, and no matrix has rows
    on both axes. Otherwise each training row is a coordinate.

    Attributes:
        within: [band, coordinate, coordinate].
        across: [band, test, coordinate].
        basis: [train, coordinate], or None when the rows are the coordinates.
    """

    within: Tensor
    across: Tensor
    basis: Tensor | None

    def to_coordinates(self, values: Tensor) -> Tensor:
        """Map [train, target] to [coordinate, target]."""
        return values if self.basis is None else product(self.basis.T.to(values), values)

    def to_rows(self, values: Tensor) -> Tensor:
        """Map [coordinate, target] to [train, target]."""
        return values if self.basis is None else product(self.basis.to(values), values)

    def solve(self, candidates: Tensor, right: Tensor) -> Tensor:
        """Solve (sum of weighted kernels + I) x = right, for each of [candidate, band]."""
        systems = mix(candidates, self.within)
        systems.diagonal(dim1=1, dim2=2).add_(1)
        # A symmetric matrix equals its transpose, which is already in LAPACK's column order.
        return torch.cholesky_solve(right, torch.linalg.cholesky(systems.mT))


def mix(candidates: Tensor, kernels: Tensor) -> Tensor:
    """Sum [band, ...] with the weights of each of [candidate, band]."""
    return product(candidates, kernels.flatten(1)).unflatten(1, kernels.shape[1:])


class Kernels:
    """A design, standardised on one outer fold's training rows, from which splits are cut."""

    def __init__(self, bands: Sequence[Band], train: np.ndarray, machine: Machine) -> None:
        self._widths = [band.width for band in bands]
        self._tall = sum(self._widths) < len(train)
        if self._tall:
            columns = [band.standardised(train, device=machine.device) for band in bands]
            self._values = torch.hstack([values.flatten(1).double() for values in columns])
        else:
            self._values = torch.stack([band.kernel(train, machine) for band in bands])

    def split(self, train: np.ndarray, test: np.ndarray) -> Split:
        """Return the problem of learning from rows `train` to predict rows `test`."""
        if not self._tall:
            return Split(
                self._values[:, train[:, None], train], self._values[:, test[:, None], train], None
            )
        basis, coordinates = torch.linalg.qr(self._values[train])
        learned = coordinates.split(self._widths, dim=1)
        held_out = self._values[test].split(self._widths, dim=1)
        return Split(
            torch.stack([product(band, band.T) for band in learned]),
            torch.stack([product(a, b.T) for a, b in zip(held_out, learned, strict=True)]),
            basis,
        )
