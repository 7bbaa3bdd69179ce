"""Participants who share one design, and are therefore fitted together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bids_encoding.dataset.timeline import delays_in_volumes, to_volumes
from bids_encoding.derivatives import files
from bids_encoding.derivatives.series import parcel_table, read_series
from bids_encoding.derivatives.store import Store
from bids_encoding.errors import DataError
from bids_encoding.features.nuisance import NUISANCE_BANDS
from bids_encoding.fingerprints import digest
from bids_encoding.models.average import Average
from bids_encoding.models.bands import Band, delay, draw_shifts, respond
from bids_encoding.models.encoding import Encoding, Estimator, Request, encode
from bids_encoding.models.folds import Fold, folds_across_stories, folds_within_story
from bids_encoding.models.pooling import Listener, blend
from bids_encoding.models.search import Search
from bids_encoding.models.weights import standardise_duals, weight_basis
from bids_encoding.stats.basics import zscore
from bids_encoding.workflows.members import Member
from bids_encoding.workflows.plan import Listening, shortest_shift
from bids_encoding.workflows.products import NUISANCE
from bids_encoding.workflows.stories import Story

Features = Callable[[Story], np.ndarray]


@dataclass(frozen=True)
class Scores:
    """One listening's share of a fit. See `Encoding` for the shapes, less their story axis."""

    names: Sequence[str]
    r: np.ndarray
    r_joint: np.ndarray
    r_split: np.ndarray
    heads: np.ndarray
    duals: np.ndarray
    predictions: np.ndarray
    series: np.ndarray

    def table(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """Arrange [parcel] columns as a table with a row for each parcel."""
        values = np.array(list(columns.values())).reshape(len(columns), len(self.names))
        return parcel_table(self.names, list(columns), values)


class Cohort:
    """Members with the same stories and modelled volumes. Series are read once for all fits."""

    def __init__(
        self,
        stories: Sequence[Story],
        members: Sequence[Member],
        store: Store,
        pool: Sequence[Listening] = (),
    ) -> None:
        self.stories, self.members, self.store, self._pool = stories, members, store, pool
        self.settings, self.machine = stories[0].settings, stories[0].tools.machine
        self._rows = [listening.volumes for listening in members[0]]
        self._tr = stories[0].timeline.tr
        self._delays = delays_in_volumes(self.settings.delays, self._tr)
        self._series: dict[Member, tuple[list[str], np.ndarray]] = {}

    @cached_property
    def folds(self) -> list[Fold]:
        """The outer folds."""
        lengths = [len(rows) for rows in self._rows]
        if self.settings.across_stories:
            return folds_across_stories(
                [s.label for s in self.stories], lengths, self.settings.folds
            )
        return folds_within_story(lengths[0], self.settings.folds)

    @property
    def shifts(self) -> np.ndarray:
        """The circular shifts that estimate chance, in rows."""
        n_rows, settings = sum(map(len, self._rows)), self.settings
        return draw_shifts(
            n_rows, shortest_shift(self._tr), settings.null_shifts, settings.random_seed
        )

    def fit(self, *features: Features, shift: int = 0, **request: Any) -> list[Scores]:
        """Fit these main bands with the nuisance bands. Returns the scores of every listening."""
        nuisance = [self._band(partial(_nuisance, name)) for name in NUISANCE_BANDS]
        bands = [*(self._band(values).shifted(shift) for values in features), *nuisance]
        loaded = self._load(self.members)
        encodings = encode(
            bands,
            self.folds,
            [series for _, series in loaded],
            self._estimator,
            self.machine,
            Request(n_main=len(features), **request),
            self._teachers if self._pool else None,
        )
        return [
            scores for pair in zip(loaded, encodings, strict=True) for scores in self._split(*pair)
        ]

    def factor_weights(
        self, features: Features, fitted: Sequence[Scores]
    ) -> tuple[str, list[np.ndarray]]:
        """Store the weights' basis. Returns its path, and the duals that z-score the weights."""
        basis = weight_basis(self._band(features), self.folds, self.machine)
        path = self.store.path(
            {"stim": self.stories[0].label, "desc": digest(basis)}, "basis", ".npz"
        )
        if not files.is_archive(path):
            files.write_arrays(path, {"basis": basis})
        return self.store.relative(path), standardise_duals(
            basis, [one.duals for one in fitted], self.machine
        )

    @property
    def _estimator(self) -> Estimator:
        estimator = Search if self.settings.estimator == "paper" else Average
        return estimator(self.settings.candidates, self.settings.random_seed)

    def _band(self, features: Features) -> Band:
        values = [features(story) for story in self.stories]
        if len({one[0].size for one in values}) > 1:
            raise DataError(
                "A feature set has different numbers of columns in the stories "
                f"{[story.label for story in self.stories]}. Give each the same columns."
            )
        if self.settings.estimator == "paper":
            return delay(values, self._rows, self._delays)
        return respond(values, self._rows, self._delays, self._tr)

    def _load(self, members: Sequence[Member]) -> list[tuple[list[str], np.ndarray]]:
        unread = [member for member in members if member not in self._series]
        self._series |= zip(unread, self.machine.map(_read_member, unread), strict=True)
        return [self._series[member] for member in members]

    def _teachers(self, train: np.ndarray) -> list[np.ndarray]:
        pool = [(listening,) for listening in self._pool]
        listeners: dict[Member, Listener] = {}
        for member, (names, series) in zip(pool, self._load(pool), strict=True):
            (listening,) = member
            if names != self._series[self.members[0]][0]:
                raise DataError(
                    f"{listening.run.name} and {self.members[0][0].run.name} have different "
                    "parcels, so they cannot be pooled. Use one atlas for all."
                )
            times = listening.volumes - to_volumes(listening.timeline.phase, self._tr)
            listeners[member] = Listener(listening.person, times, series)
        return blend(
            [listeners[member] for member in self.members], list(listeners.values()), train
        )

    def _split(self, loaded: tuple[list[str], np.ndarray], fit: Encoding) -> list[Scores]:
        names, series = loaded
        ends = np.cumsum([len(rows) for rows in self._rows])[:-1]
        pieces = zip(np.split(fit.predictions, ends), np.split(series, ends), strict=True)
        return [
            Scores(names, fit.r[i], fit.r_joint[i], fit.r_split[i], fit.heads[i], fit.duals, *piece)
            for i, piece in enumerate(pieces)
        ]


def _nuisance(name: str, story: Story) -> np.ndarray:
    return story[NUISANCE][name]


def _read_member(member: Member) -> tuple[list[str], np.ndarray]:
    """Return the modelled rows of a member's runs. Several runs are z-scored, each on its own."""
    read = [read_series(listening.series) for listening in member if listening.series]
    if any(names != read[0][0] for names, _ in read):
        shared = set.intersection(*(set(names) for names, _ in read))
        order = [name for name in read[0][0] if name in shared]
        read = [(order, values[:, pd.Index(names).get_indexer(order)]) for names, values in read]
    rows = [values[one.volumes + one.first] for one, (_, values) in zip(member, read, strict=True)]
    if len(rows) > 1:
        rows = [zscore(some).astype(np.float32) for some in rows]
    return read[0][0], np.vstack(rows)
