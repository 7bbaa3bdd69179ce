"""Averaging an image within parcels, in one pass and a volume at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bids_encoding.brain.atlas import Atlas
from bids_encoding.brain.images import Bold
from bids_encoding.errors import DataError

LEAST_COVERAGE = 0.5


@dataclass(frozen=True)
class Parcellated:
    """A run's series.

    Attributes:
        values: [volume, parcel]; NaN for a parcel that is constant or too little covered.
        coverage: [parcel], the share of it that has data.
    """

    names: tuple[str, ...]
    values: np.ndarray
    coverage: np.ndarray


def parcellate(
    bold: Bold, atlas: Atlas, mask: np.ndarray | None, visible: np.ndarray | float = 1.0
) -> Parcellated:
    """Average the elements within the mask or, without one, those that vary over time.

    Args:
        bold: The image.
        atlas: The parcels, on the image's grid.
        mask: [element], true in the brain.
        visible: The share of each parcel within the field of view.
    """
    elements = atlas.elements if mask is None else atlas.elements[mask[atlas.elements]]
    if not len(elements):
        raise DataError(
            f"{bold.path} does not overlap the atlas. Check that both are in the "
            "same space, and that the brain mask is not empty."
        )
    if atlas.names is None:
        return _keep_elements(bold, elements, masked=mask is not None)
    elements = elements[np.argsort(atlas.labels[elements], kind="stable")]
    parcels, starts = np.unique(atlas.labels[elements], return_index=True)

    scan = _Scan(bold, elements, masked=mask is not None)
    sums = np.vstack([np.add.reduceat(block, starts, axis=1, dtype=np.float64) for block in scan])
    sums -= np.add.reduceat(np.where(scan.used, 0, scan.first), starts, dtype=np.float64)
    counts = np.add.reduceat(scan.used, starts, dtype=int)

    size = len(atlas.names)
    coverage, values = np.zeros(size), np.full((len(sums), size), np.nan)
    coverage[parcels] = counts / np.bincount(atlas.labels[atlas.elements])[parcels]
    coverage *= visible
    values[:, parcels] = sums / counts.clip(1)
    values[:, (coverage < LEAST_COVERAGE) | ~(np.ptp(values, axis=0) > 0)] = np.nan
    return Parcellated(atlas.names, values, coverage)


def _keep_elements(bold: Bold, elements: np.ndarray, *, masked: bool) -> Parcellated:
    if not masked:
        scan = _Scan(bold, elements, masked=False)
        for _ in scan:
            pass
        elements = elements[scan.used]
    values, row = np.empty((bold.n_volumes, len(elements)), np.float32), 0
    for block in _Scan(bold, elements, masked=masked):
        values[row : row + len(block)] = block
        row += len(block)
    values[:, np.ptp(values, axis=0) == 0] = np.nan
    return Parcellated(tuple(f"v{element}" for element in elements), values, np.ones(len(elements)))


class _Scan:
    """Yields finite blocks, and meanwhile learns which elements hold data.

    Without a mask, an element that is NaN throughout lies outside the brain. Any other NaN is a
    fault: averaging around it would change what a parcel means from one volume to the next.
    """

    def __init__(self, bold: Bold, elements: np.ndarray, *, masked: bool) -> None:
        self._bold, self._elements, self._masked = bold, elements, masked
        self.used = np.full(len(elements), masked)
        self.first = np.zeros(len(elements))

    def __iter__(self) -> Iterator[np.ndarray]:
        finite_at_first = None
        for stored in self._bold.blocks(self._elements):
            finite = np.isfinite(stored)
            block = stored if finite.all() else np.where(finite, stored, 0)
            if finite_at_first is None:
                finite_at_first, self.first = finite[0] | self._masked, block[0].copy()
            if (finite != finite_at_first).any():
                count = (finite != finite_at_first).any(axis=0).sum()
                raise DataError(
                    f"{self._bold.path} has NaN or infinite values in {count} or more "
                    "voxels or vertices of the brain. Repair it, or mask them out."
                )
            if not self._masked:
                self.used |= (block != self.first).any(axis=0)
            yield block
