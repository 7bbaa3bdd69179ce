"""From a run's recording to its stored, denoised series."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bids_encoding.brain.atlas import Atlas, resample
from bids_encoding.brain.atlas_choice import AtlasChoice
from bids_encoding.brain.confounds import Confounds, denoise, read_confounds
from bids_encoding.brain.grids import SurfaceGrid, VolumeGrid
from bids_encoding.brain.images import Bold, open_bold, read_volume
from bids_encoding.brain.parcel_tables import (
    open_parcel_table,
    read_outliers,
    read_parcel_table,
    restore_censored,
)
from bids_encoding.brain.parcellate import Parcellated, parcellate
from bids_encoding.dataset.recordings import Recording
from bids_encoding.dataset.runs import Run
from bids_encoding.derivatives import files
from bids_encoding.derivatives.description import FORMAT_VERSION, source_uri
from bids_encoding.derivatives.series import parcel_table, series_output, to_ranges
from bids_encoding.derivatives.store import Output, Record, Store
from bids_encoding.errors import DataError, MissingInputError, UsageError
from bids_encoding.fingerprints import digest, file_digest, file_stamp
from bids_encoding.names import SPACE_ENTITIES, pick
from bids_encoding.reading.text import require_file
from bids_encoding.settings import SERIES_SETTINGS, Settings
from bids_encoding.workflows.placement import Atlases


@dataclass(frozen=True)
class Scan:
    """A run whose recording has been checked.

    Attributes:
        entities: The run's, and those of its space and atlas.
        atlas: None for a parcel table that comes without one.
        provenance: What its record will say of how it was made.
    """

    run: Run
    recording: Recording
    entities: Mapping[str, str]
    atlas: AtlasChoice | None
    provenance: Mapping[str, Any]
    n_volumes: int = 0
    n_parcels: int = 0


class Scanner:
    """Checks recordings and makes their series."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._atlases = Atlases(settings.atlas, store)

    def check(self, run: Run, recording: Recording, tr: float) -> Scan:
        """Find every fault that shows without reading all the data. A finished run has none."""
        scan = self._identify(run, recording, tr)
        if record := self.finished(scan):
            return replace(
                scan, n_volumes=record["NumberOfVolumes"], n_parcels=record["NumberOfParcels"]
            )
        if recording.is_table:
            table = open_parcel_table(recording.paths[0])
            n_volumes, n_parcels = len(table.lines), len(table.header)
        else:
            bold = open_bold(recording.paths)
            if bold.tr is not None and abs(bold.tr - tr) > 1e-3:
                raise DataError(
                    f"{bold.path} has a TR of {bold.tr:g} s in its header, and its sidecar "
                    f"a RepetitionTime of {tr:g} s. Correct the one that is wrong."
                )
            atlas, _ = self._atlases.place(scan.recording.space, bold)
            mask = self._mask(recording, bold)
            n_elements = bold.grid.size if mask is None else int(mask.sum())
            n_volumes, n_parcels = bold.n_volumes, len(atlas.names or ()) or n_elements
        if recording.outliers:
            n_volumes = len(read_outliers(recording.outliers))
        n_volumes += self._settings.dummy_scans * recording.is_denoised
        self._confounds(recording, n_volumes)
        return replace(scan, n_volumes=n_volumes, n_parcels=n_parcels)

    def finished(self, scan: Scan) -> Record | None:
        """Return the record of the scan's series, if they are stored and up to date."""
        return self._store.finished(
            {**scan.entities, "desc": "denoised"}, "timeseries", scan.provenance["Fingerprint"]
        )

    def make_series(self, scan: Scan) -> Record:
        """Parcellate, denoise and store a run."""
        if record := self.finished(scan):
            return record
        recording = scan.recording
        series, atlas = self._parcellate(scan)
        if recording.outliers:
            series = restore_censored(series, recording.outliers)
        values = series.values
        if recording.is_denoised and self._settings.dummy_scans:
            values = np.pad(
                values, [(self._settings.dummy_scans, 0), (0, 0)], constant_values=np.nan
            )
        confounds = self._confounds(recording, len(values))
        if confounds:
            if not recording.is_denoised and self._settings.confounds != "none":
                denoise(values, confounds)
            values[~confounds.kept] = np.nan
        values = values.astype(np.float32, copy=False)
        present = np.isfinite(values)
        if not present.any():
            raise DataError(
                f"{recording.paths[0]} gives no parcel a series: each is constant or less "
                "than half covered. Check that the atlas is in the data's space."
            )

        names = [files.as_text(name) for name in series.names]
        outputs = [
            series_output(names, values),
            Output(
                "parcels",
                "coverage",
                parcel_table(names, ["coverage"], series.coverage[None]),
                "How much of each parcel has data.",
            ),
        ]
        motion = confounds.displacement[np.isfinite(confounds.displacement)] if confounds else []
        if confounds and len(motion):
            table = pd.DataFrame(
                {"framewise_displacement": confounds.displacement}, dtype=np.float32
            )
            outputs.append(Output("head", "motion", table, "Head motion in every volume."))
        return self._store.save(
            scan.entities,
            outputs,
            {
                **scan.provenance,
                "SeriesDigest": digest(names, values),
                "NumberOfVolumes": len(values),
                "NumberOfParcels": len(names),
                "ParcelsPresent": int(present.any(axis=0).sum()),
                "CensoredVolumes": to_ranges(np.flatnonzero(~present.any(axis=1))),
                "MeanFramewiseDisplacement": float(np.mean(motion)) if len(motion) else None,
                "AlreadyDenoised": recording.is_denoised,
                "Confounds": confounds.names if confounds else [],
                "SharedFiles": {"atlas": self._atlases.store(atlas, scan.entities)}
                if atlas
                else {},
            },
        )

    def _identify(self, run: Run, recording: Recording, tr: float) -> Scan:
        settings, own = self._settings, pick(recording.files[0].entities, SPACE_ENTITIES)
        atlas = None
        if not recording.is_table or settings.atlas not in (None, own.get("atlas"), own.get("seg")):
            atlas = self._atlases.choose(recording.space)
            if recording.is_table and not atlas.files:
                raise UsageError(
                    f"--atlas none needs images, and {run.name} has parcel tables only."
                )
        if atlas and not recording.is_table:
            own = pick(own, ("space",)) | dict(atlas.entities)

        tables = [path for path in (recording.confounds, recording.outliers) if path]
        images = [path for path in (recording.mask,) if path]
        (tables if recording.is_table else images).extend(recording.paths)
        for path in images + tables:
            require_file(path)
        sidecars = [path for table in tables if (path := table.with_suffix(".json")).is_file()]
        datasets = {"raw": settings.bids_dir.absolute(), **settings.datasets}
        provenance = {
            "Sources": [source_uri(path, datasets) for path in images + tables],
            "RepetitionTime": tr,
            "Settings": settings.recorded(SERIES_SETTINGS),
            "Versions": {"atlas": atlas.hashes if atlas else {}},
        }
        provenance["Fingerprint"] = digest(
            FORMAT_VERSION,
            provenance,
            [file_stamp(path) for path in images],
            [file_digest(path) for path in tables + sidecars],
        )
        return Scan(run, recording, {**run.entities, **own}, atlas, provenance)

    def _parcellate(self, scan: Scan) -> tuple[Parcellated, Atlas | None]:
        """Return the series, and the atlas on whose grid maps will be drawn."""
        if scan.recording.is_table:
            series = read_parcel_table(open_parcel_table(scan.recording.paths[0]))
            if scan.atlas is None:
                return series, None
            atlas = self._atlases.read(scan.recording.space)
            if not len(atlas.with_names(series.names).elements):
                raise DataError(
                    f"{scan.atlas.files[0]} has none of the parcels of "
                    f"{scan.recording.paths[0]}. Give the atlas that made the table."
                )
            return series, atlas
        bold = open_bold(scan.recording.paths)
        placed, visible = self._atlases.place(scan.recording.space, bold)
        series = parcellate(bold, placed, self._mask(scan.recording, bold), visible)
        on_own_grid = placed.names is None or isinstance(bold.grid, SurfaceGrid)
        return series, placed if on_own_grid else self._atlases.read(scan.recording.space)

    @staticmethod
    def _mask(recording: Recording, bold: Bold) -> np.ndarray | None:
        if recording.mask is None or not isinstance(bold.grid, VolumeGrid):
            return None
        grid, values = read_volume(recording.mask)
        return resample(values > 0, grid, bold.grid) > 0

    def _confounds(self, recording: Recording, n_volumes: int) -> Confounds | None:
        """Read the confounds, and check the run's length against them or the raw image."""
        settings, path = self._settings, recording.confounds
        strategy = "none" if recording.is_denoised else settings.confounds
        if path is None and (strategy != "none" or settings.censor):
            raise MissingInputError(
                f"{recording.paths[0]} has no *_desc-confounds_timeseries.tsv or *_regressors.tsv "
                "with its entities in any derivative. Add it, or use --confounds none without "
                "--censor."
            )
        confounds = (
            read_confounds(path, strategy, settings.censor, settings.scratch) if path else None
        )
        expected = len(confounds.kept) if confounds else n_volumes
        if not confounds and recording.raw and recording.is_denoised:
            path, expected = recording.raw, open_bold([recording.raw]).n_volumes
        if expected != n_volumes:
            cut = expected - n_volumes + settings.dummy_scans
            remedy = (
                f"If {cut} were cut from its start, pass --dummy-scans {cut}."
                if recording.is_denoised and cut >= 0
                else "Take both from one preprocessing run."
            )
            raise DataError(
                f"{path} has {expected} volumes and {recording.paths[0].name} has "
                f"{n_volumes}. {remedy}"
            )
        return confounds
