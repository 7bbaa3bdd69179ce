"""Short digests that tell whether an input or a setting has changed."""

import hashlib
import json
from pathlib import Path

import numpy as np

LENGTH = 16


def digest(*parts: object) -> str:
    """Digest arrays by their content, and anything else by its JSON form."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update(json.dumps(part, sort_keys=True, default=str).encode())
        state.update(b"\0")
    return state.hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    """Return the start of a file's SHA-256."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:LENGTH]


def file_stamp(path: Path) -> str:
    """Stand in for the digest of a file that is too large to read on every run.

    No program can set a file's change time, so even `cp -p` over it gives a new stamp.
    """
    status = path.stat()
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
