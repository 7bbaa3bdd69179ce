"""Each target's weights, averaged over delays and folds and z-scored, kept as two factors.

The weights are `basis.T @ duals`. The basis depends on the story alone, and a subject's duals
are about a tenth of the size of their weights.
"""

from collections.abc import Sequence

import numpy as np

from bids_encoding.machine import Machine
from bids_encoding.models.bands import Band
from bids_encoding.models.folds import Fold


def weight_basis(band: Band, folds: Sequence[Fold], machine: Machine) -> np.ndarray:
    """Return [train of every fold, column], with the mean over columns taken off."""
    basis = np.vstack([band.weight_basis(fold.train, machine) for fold in folds])
    return basis - basis.mean(axis=1, keepdims=True)


def standardise_duals(
    basis: np.ndarray, duals: Sequence[np.ndarray], machine: Machine
) -> list[np.ndarray]:
    """Scale each subject's [train of every fold, target] to give weights of variance 1."""
    n_rows, n_columns = basis.shape
    exact = basis.astype(np.float64)
    # A triangular factor has the basis's inner products, and the smaller of its two sizes.
    factor = np.linalg.qr(exact.T, mode="r") if n_rows < n_columns else exact.T

    def standardise(values: np.ndarray) -> np.ndarray:
        spread = np.linalg.norm(factor @ values, axis=0) / np.sqrt(n_columns)
        return (values / np.where(spread > 0, spread, np.nan)).astype(np.float32)

    return machine.map(standardise, duals)
