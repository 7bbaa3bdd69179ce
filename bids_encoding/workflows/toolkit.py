"""The models that make features. Each is identified cheaply, and loaded only when it must run."""

import logging
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bids_encoding.features.model_source import ModelSource, find_model
from bids_encoding.features.parsing import load_pipeline, pipeline_version
from bids_encoding.fingerprints import file_digest
from bids_encoding.machine import Machine
from bids_encoding.reading.text import require_file
from bids_encoding.settings import Settings
from bids_encoding.workflows.resources import find_machine

if TYPE_CHECKING:
    from bids_encoding.features.language_model import LanguageModel

logger = logging.getLogger(__name__)


class Toolkit:
    """The language model, the spaCy pipeline and the machine of one job."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._models: dict[int | None, LanguageModel] = {}
        self._digests: dict[Path, str] = {}

    @cached_property
    def machine(self) -> Machine:
        """The job's threads and device."""
        return find_machine(self.settings)

    @cached_property
    def source(self) -> ModelSource:
        """The language model's files."""
        source = find_model(self.settings.language_model, self.settings.model_revision)
        source.require_layers(self.settings.layers)
        return source

    @cached_property
    def pipeline_version(self) -> str:
        """The spaCy pipeline's name and version."""
        return pipeline_version(self.settings.spacy_pipeline)

    @cached_property
    def pipeline(self) -> Any:
        """The spaCy pipeline."""
        logger.info("Loading the spaCy pipeline %s", self.pipeline_version)
        return load_pipeline(self.settings.spacy_pipeline)

    def model(self, untrained_seed: int | None = None) -> "LanguageModel":
        """Return the language model or, given a seed, its architecture with random weights."""
        if untrained_seed not in self._models:
            from bids_encoding.features.language_model import LanguageModel

            logger.info(
                "Loading %s%s", self.source.name, "" if untrained_seed is None else ", untrained"
            )
            self._models.clear()
            self._models[untrained_seed] = LanguageModel(
                self.source,
                self.machine,
                layers=self.settings.layers,
                precision=self.settings.precision,
                trust_remote_code=self.settings.trust_remote_code,
                untrained_seed=untrained_seed,
            )
        return self._models[untrained_seed]

    def digest(self, path: Path) -> str:
        """Return the digest of one of the user's files."""
        if path not in self._digests:
            require_file(path)
            self._digests[path] = file_digest(path)
        return self._digests[path]

    def unload(self) -> None:
        """Free the models' memory for the fits."""
        self._models.clear()
        self.__dict__.pop("pipeline", None)
