import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.studies import Study, write_tiny_model

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The real data, which are not part of the repository."""
    if not DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"the real data are not in {DATA}")
    return DATA


@pytest.fixture
def templateflow(data, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(data / "templateflow"))
    return data / "templateflow"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A BERT with random weights, for tests of the workflows and not of the features."""
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def empty(tmp_path, tiny_model):
    """A simulated study with a story and no runs."""
    return Study(tmp_path, tiny_model)


@pytest.fixture
def study(empty):
    """A simulated study of three people, as parcel tables."""
    return empty.with_tables(3)


@pytest.fixture
def imaged(empty):
    """A simulated study of two people, as fMRIPrep volumes."""
    return empty.with_images(2)
