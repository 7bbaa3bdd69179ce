"""The ridge problem of one training set, in the coordinates that make it smallest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine
from bids_encoding.models.algebra import product
from bids_encoding.models.bands import Band
from bids_encoding.models.systems import Dense, Woodbury

# With more columns beside the widest band than this share of the coordinates, `Dense` is faster.
WOODBURY_SHARE = 0.8


@dataclass(frozen=True)
class Split:
    """Kernels between training rows, and from them to test rows.

    The training rows may be replaced by their coordinates in an orthonormal basis, which leaves
    the solution as it is. With more rows than columns the basis spans the columns alone, so that
    no matrix has rows on both axes. For `Woodbury` it diagonalises the widest band.

    Attributes:
        system: What is to be solved.
        across: [band, test, coordinate], centred over the test rows.
        basis: [train, coordinate], or None when the rows are the coordinates.
    """

    system: Dense | Woodbury
    across: Tensor
    basis: Tensor | None

    def to_coordinates(self, values: Tensor) -> Tensor:
        """Map [train, target] to [coordinate, target]."""
        return values if self.basis is None else product(values.T, self.basis.to(values)).T

    def to_rows(self, values: Tensor) -> Tensor:
        """Map [coordinate, target] to [train, target]."""
        return values if self.basis is None else product(self.basis.to(values), values)


class Kernels:
    """A design, standardised on one outer fold's training rows, from which splits are cut.

    A band is held as its columns or, where they outnumber the training rows, as its kernel.
    """

    def __init__(self, bands: Sequence[Band], train: np.ndarray, machine: Machine) -> None:
        self._widths = [band.width for band in bands]
        self._tall = sum(self._widths) < len(train)
        self._columns, self._kernels = {}, {}
        for i, band in enumerate(bands):
            if band.width < len(train):
                values = band.standardised(train, device=machine.device)
                self._columns[i] = values.flatten(1).double()
            else:
                self._kernels[i] = band.kernel(train, machine)

    def split(self, train: np.ndarray, test: np.ndarray) -> Split:
        """Return the problem of learning from rows `train` to predict rows `test`."""
        learned, basis = {i: values[train] for i, values in self._columns.items()}, None
        if self._tall:
            basis, coordinates = torch.linalg.qr(torch.hstack(list(learned.values())))
            learned = dict(enumerate(coordinates.split(self._widths, dim=1)))

        def within(i: int) -> Tensor:
            if i in learned:
                return product(learned[i], learned[i].T)
            return self._kernels[i][train][:, train]

        def between(i: int) -> Tensor:
            if i in learned:
                return product(self._columns[i][test], learned[i].T)
            return self._kernels[i][test][:, train]

        bands, widest = range(len(self._widths)), int(np.argmax(self._widths))
        across = torch.stack([between(i) for i in bands])
        across -= across.mean(1, keepdim=True)
        if sum(self._widths) - self._widths[widest] > WOODBURY_SHARE * across.shape[2]:
            return Split(Dense(torch.stack([within(i) for i in bands]), across), across, basis)

        spectrum, rotation = torch.linalg.eigh(within(widest))
        across, others = product(across, rotation), [i for i in bands if i != widest]
        columns = torch.hstack([rotation[:, :0], *(learned[i] for i in others)])
        held_out = torch.hstack([across[0, :, :0], *(self._columns[i][test] for i in others)])
        system = Woodbury(
            widest,
            spectrum.clamp(min=0),
            across[widest],
            product(rotation.T, columns),
            held_out - held_out.mean(0),
            torch.tensor([i for i in others for _ in range(self._widths[i])]).to(across).long(),
        )
        return Split(system, across, rotation if basis is None else product(basis, rotation))
