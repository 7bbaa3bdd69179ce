"""Bands of delayed features, standardised a few columns at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from bids_encoding.machine import Machine, spans
from bids_encoding.models.algebra import product

COLUMNS_PER_PIECE = 512
# Past this width a band's kernel is summed from float32 products. A narrower kernel is often
# singular, and rounding would fill its null space.
WIDEST_IN_FLOAT64 = 1024
# A haemodynamic response has all but died away this long after its peak.
DECAY_SECONDS = 12


@dataclass(frozen=True)
class Band:
    """Features at several delays. The delayed matrix is never held whole.

    Attributes:
        features: [volume, column].
        sources: [row, lag], the volume that each row sees at each lag.
        responses: [delay, lag], how each delay spreads over the lags. With None, each is one lag.
    """

    features: np.ndarray
    sources: np.ndarray
    responses: np.ndarray | None = None

    @property
    def width(self) -> int:
        """The number of columns over all delays."""
        n_delays = self.sources.shape[1] if self.responses is None else len(self.responses)
        return int(self.features.shape[1] * n_delays)

    def shifted(self, rows: int) -> "Band":
        """Rotate the band in time, which breaks its alignment and keeps its statistics."""
        return replace(self, sources=np.roll(self.sources, rows, axis=0))

    def standardised(
        self, train: np.ndarray, columns: slice | np.ndarray = slice(None), device: str = "cpu"
    ) -> Tensor:
        """Return [row, delay, column], z-scored with the statistics of the training rows."""
        dtype = torch.float64 if self.width <= WIDEST_IN_FLOAT64 else torch.float32
        values = torch.as_tensor(self.features[:, columns][self.sources]).to(device, dtype)
        # Taking off one training row first leaves a constant column at exactly zero.
        values -= values[train[0]].clone()
        values -= values[train].mean(0)
        spread = values[train].square_().mean(0).sqrt()
        values *= torch.where(spread > 0, 1 / spread, 0)
        if self.responses is not None:
            values = torch.as_tensor(self.responses).to(values) @ values
        return values

    def kernel(self, train: np.ndarray, machine: Machine) -> Tensor:
        """Return the [row, row] inner products of the standardised band, in float64."""

        def of_piece(columns: slice) -> Tensor:
            values = self.standardised(train, columns, machine.device).flatten(1)
            return product(values, values.T)

        n_rows = len(self.sources)
        total = torch.zeros(n_rows, n_rows, dtype=torch.float64, device=machine.device)
        for piece in machine.stream(of_piece, spans(self.features.shape[1], COLUMNS_PER_PIECE)):
            total += piece
        return total

    def weight_basis(self, train: np.ndarray, machine: Machine) -> np.ndarray:
        """Return [train, column]: times the dual weights, it gives the mean weight over lags."""

        def of_piece(columns: slice) -> np.ndarray:
            values = self.standardised(train, columns)[train]
            if self.responses is not None:
                values = torch.as_tensor(self.responses.T).to(values) @ values
            return values.mean(1).float().numpy()

        return np.hstack(machine.map(of_piece, spans(self.features.shape[1], COLUMNS_PER_PIECE)))


def delay(
    features: Sequence[np.ndarray], rows: Sequence[np.ndarray], delays: Sequence[int]
) -> Band:
    """Stack runs into one band. A delay never reaches into another run: it finds zeros.

    Args:
        features: For each run, [volume, ...]; the other axes are flattened to columns.
        rows: For each run, the volumes to model.
        delays: In volumes.
    """
    flat = [values.reshape(len(values), -1) for values in features]
    blank = sum(len(values) for values in flat)
    sources, start = [], 0
    for values, volumes in zip(flat, rows, strict=True):
        seen = volumes[:, None] - np.asarray(delays)
        sources.append(np.where((seen >= 0) & (seen < len(values)), start + seen, blank))
        start += len(values)
    return Band(np.vstack([*flat, np.zeros_like(flat[0][:1])]), np.vstack(sources))


def respond(
    features: Sequence[np.ndarray], rows: Sequence[np.ndarray], delays: Sequence[int], tr: float
) -> Band:
    """Stack runs as `delay` does, with each delay as the peak of a haemodynamic response.

    A response is a gamma density with a scale of 1 s. The canonical one peaks at 5 s.
    """
    lags = np.arange(1, max(delays) + DECAY_SECONDS // tr + 1, dtype=int)
    times, peaks = tr * lags, tr * np.array(delays)[:, None]
    responses = np.exp(peaks * np.log(times / peaks) + peaks - times)
    return replace(delay(features, rows, lags.tolist()), responses=responses)


def draw_shifts(n_rows: int, shortest: int, count: int, seed: int) -> np.ndarray:
    """Draw circular shifts of at least `shortest` rows either way, one from each equal stretch."""
    edges = shortest + np.arange(count + 1) * (n_rows - 2 * shortest + 1) // max(count, 1)
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])
