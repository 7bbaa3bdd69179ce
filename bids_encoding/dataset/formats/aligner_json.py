"""The JSON of Gentle, Whisper and WhisperX, which all list words with a start and an end."""

import math
from pathlib import Path
from typing import Any

from bids_encoding.dataset.transcript import Word
from bids_encoding.errors import DataError
from bids_encoding.reading.text import read_json


def read_aligner_json(path: Path) -> list[Word]:
    """Read the words at the top level, or those of every segment."""
    content = read_json(path)
    try:
        entries = (
            content.get("words")
            or content.get("word_segments")
            or [entry for segment in content["segments"] for entry in segment["words"]]
        )
        # Gentle also lists sounds that it heard and the text does not have.
        return [_word(e) for e in entries if e.get("case") != "not-found-in-transcript"]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(
            f"{path} does not list words as Gentle or Whisper do ({type(error).__name__}: {error})."
            " Whisper needs --word_timestamps True."
        ) from None


def _word(entry: dict[str, Any]) -> Word:
    start, end = (math.nan if entry.get(k) is None else float(entry[k]) for k in ("start", "end"))
    phones = tuple(phone["phone"].partition("_")[0] for phone in entry.get("phones", ()))
    text = entry["word"] if "word" in entry else entry["text"]
    return Word(text.strip(), start, end, phones or None)
