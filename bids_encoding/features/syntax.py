"""Indicators of parts of speech and dependency relations."""

from typing import Any

import numpy as np

from bids_encoding.dataset.timeline import Timeline
from bids_encoding.errors import DataError
from bids_encoding.features.parsing import tokens_by_word
from bids_encoding.features.resampling import indicate

PARTS_OF_SPEECH = "PRON VERB NOUN DET AUX ADP ADV CCONJ ADJ PART PROPN SCONJ NUM INTJ".split()
DEPENDENCIES = (
    "nsubj ROOT advmod prep det pobj aux dobj cc ccomp amod compound acomp poss xcomp "
    "conj relcl attr mark npadvmod advcl neg prt nummod intj"
).split()
# The 12 relations that the paper decodes, from the shortest span to the longest, and the head of
# BERT-base that Clark et al. (2019) found to attend along each.
CLARK_HEADS = {
    "amod": "L04H10",
    "poss": "L07H06",
    "aux": "L04H10",
    "det": "L08H11",
    "prt": "L06H07",
    "nsubj": "L08H02",
    "pobj": "L09H06",
    "prep": "L07H04",
    "advmod": "L07H06",
    "dobj": "L08H10",
    "mark": "L08H02",
    "ccomp": "L08H01",
}
CLARK_MODEL = "bertbaseuncased"


def syntax_features(timeline: Timeline, pipeline: Any) -> dict[str, np.ndarray]:
    """Return [volume, label] indicators, their labels, and the relations worth decoding."""
    if "parser" not in pipeline.pipe_names:
        raise DataError(
            f"The spaCy pipeline {pipeline.meta['name']} has no parser. Choose another "
            "with --spacy-pipeline."
        )
    dependencies, decoded = DEPENDENCIES, list(CLARK_HEADS)
    if pipeline.lang != "en":
        # Other languages' parsers have other labels.
        labels = pipeline.get_pipe("parser").labels
        dependencies = [label for label in labels if label not in ("punct", "dep")]
        decoded = [label for label in dependencies if label != "ROOT"]
    labels = [*PARTS_OF_SPEECH, *dependencies]
    column = {label: i for i, label in enumerate(labels)}
    present = np.zeros((len(timeline.transcript.words), len(labels)))
    for word, token in tokens_by_word(timeline.transcript.words, pipeline):
        present[word, [column[label] for label in (token.pos_, token.dep_) if label in column]] = 1
    return {
        "syntax": indicate(timeline, present),
        "labels": np.array(labels),
        "decoded": np.array(decoded),
    }
