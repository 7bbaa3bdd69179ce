"""A Boutiques descriptor, generated from the settings."""

from typing import Any, get_origin

from bids_encoding import __version__
from bids_encoding.errors import EncodingError
from bids_encoding.parser import LEVELS, build_parser, describe
from bids_encoding.settings import OPTIONS, choices, flag


def descriptor() -> dict[str, Any]:
    """Describe the command line of `bids-encoding`."""
    inputs = [
        _input("bids_dir", "File", "The raw BIDS dataset."),
        _input("output_dir", "String", "Where the results go."),
        _input("analysis_level", "String", "The level to run.") | {"value-choices": list(LEVELS)},
        *map(_option, OPTIONS),
    ]
    return {
        "name": "bids-encoding",
        "description": build_parser().description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join(["bids-encoding", *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            {"id": "results", "name": "The derivative dataset", "path-template": "[OUTPUT_DIR]"}
        ],
        "error-codes": [
            {"code": kind.exit_code, "description": kind.__doc__}
            for kind in EncodingError.__subclasses__()
        ],
        "tags": {"domain": ["neuroimaging", "fmri"], "application-type": "bids"},
    }


def _input(name: str, kind: str, description: str) -> dict[str, Any]:
    return {
        "id": name,
        "name": name.replace("_", " "),
        "type": kind,
        "description": description,
        "value-key": f"[{name.upper()}]",
    }


def _option(name: str) -> dict[str, Any]:
    field = OPTIONS[name]
    extra: Any = field.json_schema_extra
    kinds = {"N": "Number", "SECONDS": "Number", "MM": "Number", "FILE": "File"}
    kind = "Flag" if field.annotation is bool else kinds.get(extra["metavar"], "String")
    entry = _input(name, kind, describe(name)) | {"optional": True, "command-line-flag": flag(name)}
    if get_origin(field.annotation) is tuple:
        entry["list"] = True
    if choices(name):
        entry["value-choices"] = list(choices(name))
    return entry
