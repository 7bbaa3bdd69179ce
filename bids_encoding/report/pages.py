"""Self-contained HTML pages. The template escapes every piece of text."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from bids_encoding import __version__
from bids_encoding.derivatives import files


@dataclass(frozen=True)
class Picture:
    """An image with its caption, and a colour scale where the image has none."""

    title: str
    caption: str
    uri: str
    scale: tuple[str, float, float] | None = None


@dataclass
class Section:
    """One run or one sample.

    Attributes:
        tables: By title.
        trace: Framewise displacement, to draw as a line.
    """

    title: str
    facts: dict[str, object] = field(default_factory=dict)
    notes: Sequence[str] = ()
    pictures: list[Picture] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    trace: Sequence[float] = ()


def data_uri(content: bytes, kind: str) -> str:
    """Embed a file."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_uri(pixels: np.ndarray) -> str:
    """Embed an RGB picture."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "jpeg", quality=90, subsampling=0)
    return data_uri(buffer.getvalue(), "jpeg")


def is_current(path: Path, fingerprint: str) -> bool:
    """Tell whether a page was made from these same results."""
    if not path.is_file():
        return False
    with path.open("rb") as page:
        return f"{__version__} {fingerprint}".encode() in page.read(400)


def write_page(
    path: Path,
    title: str,
    fingerprint: str,
    sections: Sequence[Section],
    left_out: dict[str, str],
    methods: Sequence[str],
) -> None:
    """Render a report."""
    page = _template().render(
        title=title,
        fingerprint=fingerprint,
        version=__version__,
        sections=sections,
        left_out=left_out,
        methods=methods,
    )
    files.write_bytes(path, page.encode())


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("bids_encoding.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "gradient": _gradient}
    return environment.get_template("report.html")


def _cell(value: object) -> str:
    if value is None or value != value:
        return "n/a"
    return f"{value:.3g}" if isinstance(value, float | np.floating) else str(value)


def _gradient(colours: str) -> str:
    return ", ".join(to_hex(colour) for colour in colormaps[colours](np.linspace(0, 1, 11)))
