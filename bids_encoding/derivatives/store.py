"""The output folder, and the sidecars that say how each result was made.

A step writes its files first and one sidecar last. That sidecar, the step's *record*, holds a
fingerprint of everything that went in and the size of every file that came out. A step without a
record that matches is not finished, whatever files lie about.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_encoding.derivatives import files
from bids_encoding.derivatives.columns import describe_columns
from bids_encoding.errors import DataError, EncodingError
from bids_encoding.names import RUN_ENTITIES, join_entities, parse_name, pick
from bids_encoding.reading.text import read_json

Entities = Mapping[str, str]
FOLDERS = {"figure": "figures", "basis": "features", "parcels": "atlases"}


@dataclass(frozen=True)
class Output:
    """A table or a set of arrays, with the two parts of its name that say what it is.

    Attributes:
        other_columns: The meaning of columns that are named by the data.
        maps: Columns of a statmap that are also written as images.
    """

    desc: str
    suffix: str
    content: pd.DataFrame | Mapping[str, np.ndarray]
    description: str
    other_columns: str = ""
    maps: Sequence[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """The sidecar that closes a finished step."""

    path: Path
    content: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    @property
    def entities(self) -> dict[str, str]:
        """The entities in its name."""
        return parse_name(self.path.name)[0]

    @property
    def is_whole(self) -> bool:
        """Whether all of the step's files are there, at the sizes that it wrote."""
        paths = {self.path.with_name(name): size for name, size in self["Files"].items()}
        return all(path.is_file() and path.stat().st_size == size for path, size in paths.items())

    def file(self, suffix: str, desc: str | None = None) -> Path | None:
        """Return the step's table or arrays with this suffix, if it has any."""
        for name in self["Files"]:
            entities, own_suffix, extension = parse_name(name)
            if (
                own_suffix == suffix
                and extension in (".tsv", ".npz")
                and desc in (None, entities["desc"])
            ):
                return self.path.with_name(name)
        return None

    def require(self, suffix: str, desc: str | None = None) -> Path:
        """Return a file that the step must have."""
        path = self.file(suffix, desc)
        if path is None:
            raise DataError(
                f"{self.path} lists no {suffix} file. Delete it and run the level again."
            )
        return path

    def delete(self) -> None:
        """Remove the record, and then its files."""
        self.path.unlink(missing_ok=True)
        for name in self["Files"]:
            self.path.with_name(name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Store:
    """An output folder."""

    root: Path

    def path(self, entities: Entities, suffix: str, extension: str) -> Path:
        """Return where a file belongs."""
        folder = self.root / FOLDERS.get(suffix, "group")
        if "sub" in entities:
            levels = [f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities]
            folder = self.root.joinpath(*levels, "func")
        return folder / f"{join_entities(entities)}_{suffix}{extension}"

    def relative(self, path: Path) -> str:
        """Return a path as records hold it, so that the folder can be moved."""
        return path.relative_to(self.root).as_posix()

    def record(self, entities: Entities, suffix: str) -> Record | None:
        """Return the record with this name, if there is one."""
        return _load_record(self.path(entities, suffix, ".json"))

    def records(self, subject: str = "*") -> list[Record]:
        """Return the records of one participant, or of all."""
        patterns = [
            f"sub-{subject}/{session}func/*_{suffix}.json"
            for session in ("", "ses-*/")
            for suffix in ("timeseries", "statmap")
        ]
        paths = sorted(path for pattern in patterns for path in self.root.glob(pattern))
        return [record for path in paths if (record := _load_record(path))]

    def subjects(self) -> list[str]:
        """Return the labels of the participants who have a folder."""
        return sorted(path.name.removeprefix("sub-") for path in self.root.glob("sub-*/"))

    def group_records(self) -> list[Record]:
        """Return the record of each sample that the group level has summarised."""
        return [
            r
            for path in sorted(self.root.glob("group/*_summary.json"))
            if (r := _load_record(path))
        ]

    def finished(self, entities: Entities, suffix: str, fingerprint: str) -> Record | None:
        """Return the record if it has this fingerprint, and all that it points to is there."""
        record = self.record(entities, suffix)
        if record is None or record["Fingerprint"] != fingerprint or not record.is_whole:
            return None
        shared = record.content.get("SharedFiles", {}).values()
        return record if all((self.root / name).is_file() for name in shared) else None

    def save(
        self,
        entities: Entities,
        outputs: Sequence[Output],
        provenance: Mapping[str, Any],
        record_path: Path | None = None,
        images: Iterable[tuple[Path, bytes]] = (),
    ) -> Record:
        """Write a step's outputs, and then its record: by default, the first output's sidecar."""
        named = [
            (self.path({**entities, "desc": out.desc}, out.suffix, ".json"), out) for out in outputs
        ]
        record_path = record_path or named[0][0]
        old = _load_record(record_path)
        if old and old["Fingerprint"] != provenance["Fingerprint"]:
            old.delete()
        written, content = [], {}
        for sidecar_path, output in named:
            sidecar = _describe(output) | {"Sources": provenance["Sources"]}
            if isinstance(output.content, pd.DataFrame):
                written.append(sidecar_path.with_suffix(".tsv"))
                files.write_table(written[-1], output.content)
            else:
                written.append(sidecar_path.with_suffix(".npz"))
                files.write_arrays(written[-1], output.content)
            if sidecar_path == record_path:
                content = sidecar
            else:
                files.write_json(sidecar_path, sidecar)
                written.append(sidecar_path)
        for path, image in images:
            files.write_bytes(path, image)
            written.append(path)
        content |= {**provenance, "Files": {path.name: path.stat().st_size for path in written}}
        files.write_json(record_path, content)
        return Record(record_path, content)

    def note_left_out(self, run: Entities, reason: str | None) -> None:
        """Record why a run was left out, or that it no longer is."""
        path = (
            self.root
            / f"sub-{run['sub']}"
            / "log"
            / f"{join_entities(pick(run, RUN_ENTITIES))}_leftout.json"
        )
        if reason is not None:
            files.write_json(path, {"Reason": reason})
        elif path.exists():
            path.unlink(missing_ok=True)

    def left_out(self, subject: str = "*") -> dict[str, str]:
        """Return why each run was left out, by its name."""
        return {
            path.name.removesuffix("_leftout.json"): read_json(path)["Reason"]
            for path in sorted(self.root.glob(f"sub-{subject}/log/*_leftout.json"))
        }


def _describe(output: Output) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if isinstance(output.content, pd.DataFrame) and output.suffix != "timeseries":
        described = describe_columns(output.content.columns, output.other_columns)
    elif output.other_columns:
        described = {"Columns": output.other_columns}
    return {"Description": output.description, **described, **output.metadata}


def _load_record(path: Path) -> Record | None:
    try:
        content = read_json(path)
    except EncodingError:
        return None
    return Record(path, content) if {"Fingerprint", "Files"} <= set(content) else None
