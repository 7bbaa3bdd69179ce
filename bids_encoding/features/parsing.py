"""The spaCy pipeline, and the word to which each of its tokens belongs."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bids_encoding.errors import DataError, MissingInputError
from bids_encoding.machine import spans
from bids_encoding.reading.text import read_json

# The parser's memory grows with the text, so a story of hours is parsed in parts.
WORDS_PER_PARSE = 10_000


def pipeline_version(name: str) -> str:
    """Return a pipeline's name and version, without loading spaCy."""
    folder = Path(name)
    if not (folder / "meta.json").is_file():
        spec = find_spec(name) if name.isidentifier() else None
        if spec is None or spec.origin is None:
            raise MissingInputError(
                f"The spaCy pipeline {name} is not installed. Run: bids-encoding-tools fetch "
                f"--only spacy --spacy-pipeline {name}"
            )
        folder = Path(spec.origin).parent
    meta = read_json(folder / "meta.json")
    return f"{meta.get('lang')}_{meta.get('name')} {meta.get('version')}"


def load_pipeline(name: str) -> Any:
    """Load a pipeline by its package name or from its folder."""
    import spacy

    try:
        return spacy.load(name, exclude=["ner", "lemmatizer"])
    except (OSError, ValueError) as error:
        raise DataError(f"The spaCy pipeline {name} cannot be loaded: {error}") from None


def tokens_by_word(words: Sequence[str], process: Any) -> Iterator[tuple[int, Any]]:
    """Yield every token with its word's number, found by character span.

    Args:
        words: The transcript.
        process: A pipeline, or its tokenizer.
    """
    for some in spans(len(words), WORDS_PER_PARSE):
        ends = np.cumsum([len(word) + 1 for word in words[some]])
        for token in process(" ".join(words[some])):
            yield some.start + int(np.searchsorted(ends, token.idx, side="right")), token
