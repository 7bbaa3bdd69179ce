"""The stored results of one story in one run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bids_encoding.derivatives.series import from_ranges
from bids_encoding.derivatives.store import Record
from bids_encoding.errors import DataError
from bids_encoding.names import RUN_ENTITIES, SPACE_ENTITIES, join_entities, pick


@dataclass(frozen=True, eq=False)
class Fitted:
    """The stored results of one story in one run.

    Attributes:
        steps: The record of each finished step, by its name.
    """

    series: Record
    steps: Mapping[str, Record]

    @cached_property
    def record(self) -> Record:
        """Any one of the steps' records, for what they all share."""
        return next(iter(self.steps.values()))

    @cached_property
    def entities(self) -> dict[str, str]:
        """The entities of the run, its space, the story and the model."""
        return {key: value for key, value in self.record.entities.items() if key != "desc"}

    @property
    def person(self) -> str:
        """The participant's label."""
        return self.entities["sub"]

    @property
    def story(self) -> str:
        """The story's label."""
        return self.entities["stim"]

    @property
    def run(self) -> str:
        """The run's name."""
        return join_entities(pick(self.entities, RUN_ENTITIES))

    @cached_property
    def volumes(self) -> np.ndarray:
        """The story's volumes that were modelled."""
        return from_ranges(self.record["ModelledVolumes"])


def load_fitted(records: Sequence[Record], left_out: Collection[str]) -> Iterator[Fitted]:
    """Pair each story's records with those of its run's series, but for the runs left out."""
    keys = (*RUN_ENTITIES, *SPACE_ENTITIES)
    series = {join_entities(pick(r.entities, keys)): r for r in records if "stim" not in r.entities}
    steps: dict[tuple[str, str, str], dict[str, Record]] = defaultdict(dict)
    for record in records:
        own = record.entities
        if "stim" in own and join_entities(pick(own, RUN_ENTITIES)) not in left_out:
            steps[join_entities(pick(own, keys)), own["stim"], own["model"]][own["desc"]] = record
    for (run, _, _), found in steps.items():
        if run not in series:
            raise DataError(
                f"The results of {run} lack its series. Run its participant level again."
            )
        yield Fitted(series[run], found)
