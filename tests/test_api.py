"""The Python API, and its example."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bids_encoding as be
from tests.studies import tables_in


def test_both_levels_equal_the_command_line_and_load_as_tables(study):
    be.run_participant(study.bids, study.output, **study.options)
    assert be.run_group(study.bids, study.output).is_file()
    study.participant(output=study.folder / "cli").succeeded()
    study.group(study.folder / "cli").succeeded()
    assert tables_in(study.output) == tables_in(study.folder / "cli")

    group = be.load_results(study.output, "transformations")
    pd.testing.assert_frame_equal(group, study.summary("transformations"))
    people = be.load_results(study.output, "transformations", level="participant")
    assert people["sub"].tolist() == np.repeat(["01", "02", "03"], 8).tolist()
    one = be.load_results(study.output, "transformations", level="participant", sub="02")
    assert one["r"].tolist() == study.scores("02")["r"].tolist()
    with pytest.raises(be.EncodingError, match=r"It has .*desc-isc_statmap"):
        be.load_results(study.output, "layers")

    features = be.story_features(
        study.transcript,
        1.5,
        features=["embeddings"],
        language_model=study.options["language_model"],
    )
    stored = np.load(study.file("features/*_features.npz"))
    np.testing.assert_array_equal(features["embeddings"], stored["embeddings"])


def test_a_fault_is_an_exception_with_the_exit_code(study):
    with pytest.raises(be.EncodingError, match="Did you mean 'folds'") as caught:
        be.run_participant(study.bids, study.output, fold=3)
    assert caught.value.exit_code == 64


def test_the_example_finds_its_planted_head(tmp_path):
    script = Path(__file__).parents[1] / "examples" / "head_map.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path / "map.png"], text=True)
    assert "layer 4, head 7" in printed
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
