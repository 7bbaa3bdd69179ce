"""Praat TextGrids, with word tiers and optional phone tiers for any number of speakers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from bids_encoding.dataset.transcript import Word, is_pause
from bids_encoding.errors import DataError, listing
from bids_encoding.reading.text import read_text

Interval = tuple[float, float, str]


def read_textgrid(path: Path) -> list[Word]:
    """Merge the speakers' words in order of time."""
    text = read_text(path)
    try:
        tiers = {
            tier["name"].lower(): [(float(a), float(b), label) for a, b, label in tier["entries"]]
            for tier in _interval_tiers(text)
        }
    except (PraatioException, ValueError, IndexError, KeyError, TypeError) as error:
        raise DataError(
            f"{path} is not a whole TextGrid ({error}). Save it again from Praat, as a text file."
        ) from None
    spoken = [name for name in tiers if re.search(r"words?\b|\bort\b", name)]
    if not spoken and len(tiers) != 1:
        raise DataError(f"{path} has no tier of words among {listing(tiers)}. Name it 'words'.")
    words = [
        word
        for name in spoken or list(tiers)
        for word in _words(
            tiers[name], tiers.get(name.replace("word", "phone"), []) if "word" in name else []
        )
    ]
    return sorted(words, key=lambda word: word.start)


def _interval_tiers(text: str) -> list[dict[str, Any]]:
    tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    declared = [int(size) for size in re.findall(r"(?:intervals|points): size = (\d+)", text)]
    if declared and declared != [len(tier["entries"]) for tier in tiers]:
        raise ValueError("a tier has fewer or more intervals than it declares")
    if len({tier["name"].lower() for tier in tiers}) < len(tiers):
        raise ValueError("two tiers have the same name")
    return [tier for tier in tiers if tier["class"] == "IntervalTier"]


def _words(words: list[Interval], phones: list[Interval]) -> list[Word]:
    sounds = [phone for phone in phones if phone[2] == "spn" or not is_pause(phone[2])]
    middles = np.array([(start + end) / 2 for start, end, _ in sounds])
    return [
        Word(
            label,
            start,
            end,
            tuple(s[2] for s in sounds[slice(*np.searchsorted(middles, [start, end]))]) or None,
        )
        for start, end, label in words
        if not is_pause(label)
    ]
