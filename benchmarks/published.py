"""Set our numbers for the black story beside the published ones.

python -m benchmarks.published DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from bids_encoding.dataset.formats import read_transcript
from bids_encoding.dataset.timeline import Timeline
from bids_encoding.settings import make_settings
from bids_encoding.workflows.products import DECODING, GEOMETRY, LOOKBACK, TRANSFORMER, head_names
from bids_encoding.workflows.stories import Story
from bids_encoding.workflows.toolkit import Toolkit


def black_story(data):
    transcript = read_transcript(data / "narratives/stimuli/gentle/black/align.csv")
    tools = Toolkit(make_settings({"bids_dir": "in", "output_dir": "out"}))
    return Story("black", Timeline(transcript, 1.5), tools, store=None)


def published(data, name):
    return pd.read_csv(data / "published" / f"{name}.tsv", sep="\t")


def dependencies(story, data):
    ours = pd.DataFrame(
        story[DECODING]["accuracy"], head_names(story), story[DECODING]["dependencies"]
    )
    theirs = published(data, "decoding_accuracy").set_index(ours.index)[ours.columns]
    return pd.DataFrame(
        {
            "r over heads": ours.corrwith(theirs),
            "our best head": ours.idxmax(),
            "our accuracy": ours.max(),
            "their best head": theirs.idxmax(),
            "their accuracy": theirs.max(),
        }
    )


def compare_with_published(story, data):
    volumes, norms = published(data, "black_transformation_norms").to_numpy().T
    ours = story[TRANSFORMER]["transformations"][volumes.astype(int)].reshape(len(norms), -1)
    ours = np.linalg.norm(ours, axis=1)
    distances = published(data, "attention_distance")["distance"]
    return {
        "share of norms within 0.02": np.mean(np.abs(ours - norms)[ours > 0] <= 0.02),
        "median r of decoding accuracies": dependencies(story, data)["r over heads"].median(),
        "r of look-back distances": distances.corr(pd.Series(story[LOOKBACK]["distance"].ravel())),
        "r of embeddings with transformations": story[GEOMETRY]["by_volume"].mean(),
    }


if __name__ == "__main__":
    black = black_story(data := Path(sys.argv[1]))
    print(pd.Series(compare_with_published(black, data)).round(4).to_string())
    print(dependencies(black, data).round(3).to_string())
