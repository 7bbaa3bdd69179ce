"""The listeners of one story, or of all, as the group's summaries see them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bids_encoding.brain.regions import CONTROL, Region
from bids_encoding.derivatives import files
from bids_encoding.derivatives.fitted import Fitted
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.machine import Machine
from bids_encoding.settings import Settings
from bids_encoding.stats import isc
from bids_encoding.stats.basics import RunningMean, fisher, mean
from bids_encoding.workflows.parcels import Parcels
from bids_encoding.workflows.reliability import Reliability
from bids_encoding.workflows.study import Study

RELIABLE = "ReliableISC"


class UnsupportedError(Exception):
    """The data cannot support a table. The message says why, and this is no fault."""


@dataclass(frozen=True)
class Gathered:
    """One kind of participant table, Fisher-transformed and reduced over people.

    Attributes:
        mean: [parcel, column].
        by_region: [person, region, column].
        by_parcel: [person, parcel, column], only for the columns that were asked for.
    """

    columns: list[str]
    mean: np.ndarray
    by_region: np.ndarray
    by_parcel: np.ndarray


class Sample:
    """A person is one unit: their runs and stories are averaged before anything else."""

    def __init__(
        self,
        study: Study,
        fitted: Sequence[Fitted],
        parcels: Parcels,
        reliability: Mapping[str, Reliability],
        settings: Settings,
        machine: Machine,
    ) -> None:
        self.study, self.fitted = study, fitted
        self.parcels, self.reliability = parcels, reliability
        self.settings, self.machine, self.store = settings, machine, Store(settings.output_dir)
        self.seed: int = study.settings["random_seed"]
        self.independent = study.settings["estimator"] != "pooled"
        self.stories = sorted({one.story for one in fitted})
        self.runs_of: dict[str, list[Fitted]] = defaultdict(list)
        for one in fitted:
            self.runs_of[one.person].append(one)
        self.notes: list[str] = []
        self._gathered: dict[tuple[str, str], Gathered] = {}

    def has(self, step: str) -> bool:
        """Tell whether anybody has a step's results."""
        return any(step in one.steps for one in self.fitted)

    def records(self, step: str) -> dict[str, Record]:
        """Return one of a step's records for each story."""
        if not self.has(step):
            raise UnsupportedError(f"no participant has results of '{step}'")
        return {one.story: one.steps[step] for one in reversed(self.fitted) if step in one.steps}

    def shared_files(self, step: str, product: str) -> list[Path]:
        """Return each story's file of a product that a step used."""
        return [
            self.store.root / record["SharedFiles"][product]
            for _, record in sorted(self.records(step).items())
        ]

    @cached_property
    def strata(self) -> np.ndarray:
        """[person], the same for those who heard the same stories."""
        heard = [" ".join(sorted({one.story for one in runs})) for runs in self.runs_of.values()]
        return np.unique(heard, return_inverse=True)[1]

    def ceilings(self, step: str | None = None, kind: str = "ceiling") -> np.ndarray:
        """Return [person, parcel] Fisher ceilings or ISC, over the runs that have a step."""
        absent = np.full(len(self.parcels.names), np.nan, np.float32)

        def of_person(runs: list[Fitted]) -> np.ndarray:
            values = [
                getattr(self.reliability[one.story], kind)[one]
                for one in runs
                if one.story in self.reliability and (step is None or step in one.steps)
            ]
            return mean(fisher(np.array([absent, *values])))

        return np.array([of_person(runs) for runs in self.runs_of.values()])

    @cached_property
    def reliable(self) -> np.ndarray:
        """[parcel], true where the ISC is reliable."""
        return isc.reliable(self.ceilings(kind="isc"))

    @cached_property
    def regions(self) -> list[Region]:
        """The ROIs or, where there are none, one region of the parcels with reliable ISC."""
        if self.parcels.regions:
            return self.parcels.regions
        cause = (
            "No parcel lies in a language region"
            if self.parcels.located
            else "The parcels have no positions"
        )
        if not self.reliable.any():
            self.notes.append(f"{cause}, and none has reliable ISC. Name regions with --rois.")
            return []
        self.notes.append(
            f"{cause}, so there are no ROIs. The PCA and the regional results use the "
            f"{self.reliable.sum()} parcels with reliable ISC, named {RELIABLE}."
        )
        return [Region("both", RELIABLE, np.flatnonzero(self.reliable))]

    @property
    def language_parcels(self) -> np.ndarray:
        """The parcels of all regions but the visual control."""
        chosen = [region.parcels for region in self.regions if region.name != CONTROL]
        if not chosen:
            raise UnsupportedError("there is no ROI and no parcel with reliable ISC")
        return np.unique(np.concatenate(chosen))

    def region_table(self) -> pd.DataFrame:
        """Return the columns that name each region."""
        if not self.regions:
            raise UnsupportedError("there is no ROI and no parcel with reliable ISC")
        return pd.DataFrame(
            [
                {"hemisphere": r.hemisphere, "roi": r.name, "n_parcels": len(r.parcels)}
                for r in self.regions
            ]
        )

    def in_regions(self, values: np.ndarray) -> np.ndarray:
        """Average [parcel, ...] values to [region, ...]."""
        means = [mean(values[region.parcels]) for region in self.regions]
        return np.array(means).reshape(len(means), *values.shape[1:])

    def region_ceilings(self, step: str) -> np.ndarray:
        """Return [person, region] Fisher ceilings."""
        return self.in_regions(self.ceilings(step).T).T

    def gather(self, step: str, suffix: str = "statmap", keep: Sequence[str] = ()) -> Gathered:
        """Read a step's tables once, holding only one person's whole table at a time."""
        if (step, suffix) not in self._gathered:
            first = next(iter(self.records(step).values())).require(suffix)
            columns = files.read_matrix(first, labelled=True)[1]
            total, by_region, by_parcel = RunningMean(), [], []
            for scores in self.each_person(step, suffix, len(columns)):
                total.add(scores)
                by_region.append(self.in_regions(scores))
                by_parcel.append(scores[:, [columns.index(name) for name in keep]])
            self._gathered[step, suffix] = Gathered(
                columns, total.value, np.array(by_region), np.array(by_parcel)
            )
            lacking = [one.run for one in self.fitted if step not in one.steps]
            if lacking and suffix == "statmap":
                self.notes.append(
                    f"{len(lacking)} of {len(self.fitted)} runs lack '{step}', such as "
                    f"{lacking[0]}."
                )
        return self._gathered[step, suffix]

    def each_person(self, step: str, suffix: str, n_columns: int) -> Iterator[np.ndarray]:
        """Yield [parcel, column] Fisher scores, all NaN for a person who lacks the step."""

        def read(runs: list[Fitted]) -> np.ndarray:
            tables = [np.full((len(self.parcels.names), n_columns), np.nan)]
            for one in runs:
                if step in one.steps:
                    names, _, values = files.read_matrix(
                        one.steps[step].require(suffix), labelled=True
                    )
                    tables.append(fisher(self.parcels.arrange(names, values).astype(np.float64)))
            return mean(np.array(tables))

        return self.machine.stream(read, self.runs_of.values())

    def parcel_table(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """Arrange [parcel] columns as a statmap."""
        return pd.DataFrame({"name": self.parcels.names, **columns})
