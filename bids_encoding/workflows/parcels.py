"""The parcels of a study: their order, where they lie, and their regions."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bids_encoding.brain.regions import Region, assign_regions
from bids_encoding.derivatives.series import read_atlas, read_names
from bids_encoding.derivatives.store import Store
from bids_encoding.errors import DataError
from bids_encoding.workflows.study import Study


class Parcels:
    """Tables are matched by parcel name, never by position."""

    def __init__(self, study: Study, store: Store, rois: Path | None) -> None:
        self._study, self._rois = study, rois
        self.atlas_file: str | None = study.fitted[0].series["SharedFiles"].get("atlas")
        names: dict[str, None] = {}
        for one in study.fitted:
            own = dict.fromkeys(read_names(one.series))
            other_grid = one.series["SharedFiles"].get("atlas") != self.atlas_file
            if other_grid or (names and own.keys() != names.keys() and not self.elementwise):
                raise DataError(
                    f"{one.series.path} and {study.fitted[0].series.path} have different "
                    "parcels or grids, so they cannot be mixed. Use one atlas for all."
                )
            names |= own
        self.names = (
            sorted(names, key=lambda name: int(name[1:])) if self.elementwise else list(names)
        )
        self._index = pd.Index(self.names)
        self.atlas = (
            read_atlas(store.root / self.atlas_file, self.names) if self.atlas_file else None
        )

    @property
    def elementwise(self) -> bool:
        """Whether each voxel or vertex is a parcel. People's masks then differ."""
        return self._study.entities.get("atlas") == "none"

    @property
    def located(self) -> bool:
        """Whether the parcels have positions in MNI space."""
        return self.atlas is not None and self.atlas.is_located

    @cached_property
    def regions(self) -> list[Region]:
        """The ROIs that hold a parcel."""
        entities = self._study.entities
        is_papers = (entities.get("atlas"), entities.get("scale")) == ("Schaefer2018", "1000")
        return assign_regions(
            self.names, self.atlas, self._rois, by_centroid=is_papers or self.elementwise
        )

    def arrange(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """Put [parcel, ...] values in the study's order, with NaN for the parcels they lack."""
        if names == self.names:
            return values
        arranged = np.full((len(self.names), *values.shape[1:]), np.nan, values.dtype)
        arranged[self._index.get_indexer(pd.Index(names))] = values
        return arranged
