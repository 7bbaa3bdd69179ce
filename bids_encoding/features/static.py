"""Word vectors that do not depend on context: a spaCy pipeline's, or GloVe's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bids_encoding.errors import DataError
from bids_encoding.features.nuisance import bare_word
from bids_encoding.features.parsing import tokens_by_word


def pipeline_vectors(words: Sequence[str], pipeline: Any) -> np.ndarray:
    """Return [word, dim], the mean over each word's tokens. An unknown token is zero."""
    if not pipeline.vocab.vectors_length:
        raise DataError(
            f"The spaCy pipeline {pipeline.meta['name']} has no word vectors. Use a "
            "larger one, give --word-vectors, or leave static out of --features."
        )
    vectors = np.zeros((len(words), pipeline.vocab.vectors_length))
    counts = np.zeros((len(words), 1))
    for word, token in tokens_by_word(words, pipeline.tokenizer):
        if not token.is_punct:
            vectors[word] += token.vector
            counts[word] += 1
    return vectors / counts.clip(1)


def glove_vectors(words: Sequence[str], path: Path) -> np.ndarray:
    """Return [word, dim] from a text file with a word and its numbers on each line."""
    spellings = [(bare_word(word).encode(), bare_word(word).lower().encode()) for word in words]
    wanted = {spelling for pair in spellings for spelling in pair}
    found: dict[bytes, np.ndarray] = {}
    with path.open("rb") as lines:
        for line in lines:
            word = (line[:256].split(maxsplit=1) or [b""])[0].removeprefix(b"\xef\xbb\xbf")
            if word in wanted and word not in found:
                try:
                    vector = np.array(line.split()[1:], float)
                except ValueError:
                    continue  # GloVe lists a few phrases, such as "at name@domain.com".
                if len(vector) > 1:  # word2vec's text format starts with two counts.
                    found[word] = vector
    if len({len(v) for v in found.values()}) != 1 or not np.isfinite(list(found.values())).all():
        raise DataError(
            f"{path} has no vectors of one length for this story's words. Give a text "
            "file with a word and its numbers on each line."
        )
    unknown = np.zeros_like(next(iter(found.values())))
    return np.array([found.get(cased, found.get(lower, unknown)) for cased, lower in spellings])
