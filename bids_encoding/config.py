"""Settings from a config file and from explicit options."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from bids_encoding.errors import UsageError
from bids_encoding.reading.text import read_text
from bids_encoding.settings import Settings, make_settings

LARGEST_CONFIG = 2**20


def load_settings(options: Mapping[str, object]) -> Settings:
    """Validate the options, on top of those in the config file that they name."""
    if not options.get("config_file"):
        return make_settings(options)
    path = Path(str(options["config_file"]))
    try:
        entries = tomllib.loads(read_text(path, LARGEST_CONFIG))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Write lines such as folds = 5, and put text and "
            "Windows paths in 'single quotes'."
        ) from None
    stored = {key.lower().lstrip("-").replace("-", "_"): value for key, value in entries.items()}
    if len(stored) < len(entries):
        raise UsageError(f"{path} sets one option twice, under two spellings. Keep one.")
    return make_settings({**stored, **options}, f"With {path}: ")
