"""Text and JSON files."""

import json
import os
from pathlib import Path
from typing import Any

from bids_encoding.errors import DataError, MissingInputError

LARGEST_TEXT = 64 * 2**20


def require_file(path: Path) -> None:
    """Refuse a file that is absent, unreadable, or a DataLad placeholder."""
    if not path.is_file() and not path.is_symlink():
        raise MissingInputError(f"{path} is not a file. Check the path.")
    if path.is_file() and not os.access(path, os.R_OK):
        raise MissingInputError(f"{path} cannot be read. Check its permissions.")
    if not path.is_file() or _is_annex_pointer(path):
        raise MissingInputError(
            f"{path} is a link without content. Fetch it with: datalad get {path}"
        )


def read_text(path: Path, limit: int = LARGEST_TEXT) -> str:
    """Read a Unicode text file of at most `limit` bytes, with its line ends made uniform."""
    require_file(path)
    if path.stat().st_size > limit:
        raise DataError(
            f"{path} is larger than the limit of {limit // 2**20} MiB for such a file. "
            "Check that it is the right file."
        )
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}, line {line}: the text encoding is not UTF-8, so its letters "
            "cannot be known. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}. Repair or replace it.") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} must hold a JSON object, written in braces.")
    return content


def _is_annex_pointer(path: Path) -> bool:
    return path.stat().st_size < 1024 and path.read_bytes().startswith(b"/annex/objects/")
