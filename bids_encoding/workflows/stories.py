"""Work that depends only on the story: done once, and stored under a digest of its inputs."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bids_encoding.dataset.timeline import Timeline
from bids_encoding.derivatives import files
from bids_encoding.derivatives.description import FORMAT_VERSION
from bids_encoding.derivatives.store import Store
from bids_encoding.features.model_source import model_label
from bids_encoding.fingerprints import digest
from bids_encoding.names import join_entities
from bids_encoding.workflows.plan import Listening
from bids_encoding.workflows.toolkit import Toolkit

logger = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Product:
    """Something that is computed from a story.

    Attributes:
        name: The end of its file's name.
        compute: Makes its arrays.
        settings: The options that it depends on.
        versions: The versions of the models and files that it depends on.
        needs: The products from which it is made.
    """

    name: str
    compute: Callable[["Story"], Arrays]
    settings: tuple[str, ...] = ()
    versions: Callable[["Story"], dict[str, Any]] = lambda _: {}
    needs: tuple["Product", ...] = ()


@dataclass(frozen=True)
class FeatureSet:
    """The main band of a fit: a product, and how to get [volume, ...] values from it."""

    product: Product
    values: Callable[["Story"], np.ndarray]


class Story:
    """One story on one grid of volumes."""

    def __init__(self, label: str, timeline: Timeline, tools: Toolkit, store: Store | None) -> None:
        self.label, self.timeline, self.tools, self._store = label, timeline, tools, store
        self.settings = tools.settings
        self._arrays: dict[str, Arrays] = {}

    def provenance(self, products: Iterable[Product]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the settings and the versions behind some products."""
        settings: dict[str, Any] = {}
        versions: dict[str, Any] = {}
        for product in products:
            inherited = self.provenance(product.needs)
            settings |= inherited[0] | self.settings.recorded(product.settings)
            versions |= inherited[1] | product.versions(self)
        return settings, versions

    def file_name(self, product: Product) -> str:
        """Return the name under which a product is stored."""
        timeline, (settings, versions) = self.timeline, self.provenance([product])
        key = digest(
            FORMAT_VERSION,
            timeline.transcript.digest,
            timeline.tr,
            timeline.phase,
            timeline.start_time,
            settings,
            versions,
        )
        entities = {"stim": self.label, "desc": key}
        if "language_model" in versions:
            entities["model"] = model_label(self.settings.language_model)
        return f"features/{join_entities(entities)}_{product.name}.npz"

    def prepare(self, product: Product) -> None:
        """Make sure that a product is stored, by copying it from the work folder if it is there."""
        if self._store is None:
            return
        name = self.file_name(product)
        path = self._store.root / name
        cached = self.settings.work_dir / name if self.settings.work_dir else path
        if not files.is_archive(path) and not files.is_archive(cached):
            for other in product.needs:
                self.prepare(other)
            logger.info("%s: computing %s", self.label, product.name)
            files.write_arrays(path, product.compute(self))
        for source, target in ((cached, path), (path, cached)):
            if not files.is_archive(target):
                files.copy(source, target)
        settings, versions = self.provenance([product])
        files.write_json(
            path.with_suffix(".json"),
            {
                "Description": product.compute.__doc__,
                "RepetitionTime": self.timeline.tr,
                "Phase": self.timeline.phase,
                "Settings": settings,
                "Versions": {"transcript": self.timeline.transcript.digest, **versions},
            },
        )

    def __getitem__(self, product: Product) -> Arrays:
        if product.name not in self._arrays:
            self.prepare(product)
            self._arrays[product.name] = (
                files.read_arrays(self._store.root / self.file_name(product))
                if self._store
                else product.compute(self)
            )
        return self._arrays[product.name]

    def forget(self) -> None:
        """Free the arrays in memory."""
        self._arrays.clear()


class Stories:
    """The stories of one job."""

    def __init__(self, tools: Toolkit, store: Store) -> None:
        self._tools, self._store = tools, store
        self._known: dict[object, Story] = {}

    def of(self, listening: Listening) -> Story:
        """Return the one object for a listening's story on its grid."""
        label, timeline = listening.story, listening.timeline
        key = (label, timeline.transcript.digest, timeline.tr, timeline.phase, timeline.start_time)
        if key not in self._known:
            self._known[key] = Story(label, timeline, self._tools, self._store)
        return self._known[key]
