"""Which listenings are fitted as one, which learn from each other, and how many fit in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bids_encoding.errors import DataError, UsageError
from bids_encoding.machine import spans
from bids_encoding.names import SPACE_ENTITIES, join_entities, pick
from bids_encoding.settings import Settings
from bids_encoding.workflows import resources
from bids_encoding.workflows.plan import Listening, Plan

Member = tuple[Listening, ...]
"""What one model is fitted to: a single listening or, across stories, all of a person's."""

# Past this, more subjects in one fit save almost no time.
LARGEST_BATCH_BYTES = 3 * resources.GIB


class Members:
    """The members that some of a plan's listenings make up."""

    def __init__(self, listenings: Sequence[Listening], plan: Plan, settings: Settings) -> None:
        self._settings = settings
        self._pools: dict[tuple[str, str], list[Listening]] = defaultdict(list)
        groups = defaultdict(list)
        for one in listenings:
            groups[(one.person, _space(one)) if settings.across_stories else one].append(one)
            if settings.estimator == "pooled":
                self._pools[one.story, _space(one)].append(one)
        people = {one.person for one in listenings}
        if settings.estimator == "pooled" and len(people) == 1:
            raise UsageError(
                "--estimator pooled learns from the other selected participants, and only "
                f"sub-{people.pop()} is selected. Select them all in one job."
            )
        self._members: list[Member] = []
        for group in groups.values():
            member = tuple(sorted(group, key=lambda one: one.story))
            with plan.guard(*(one.run for one in member)):
                self._require_company(member)
                self._members.append(member)

    def __iter__(self) -> Iterator[Member]:
        return iter(self._members)

    def pool(self, listening: Listening) -> list[Listening]:
        """Return all who teach a listening's model, itself too. Only `pooled` has any."""
        return self._pools.get((listening.story, _space(listening)), [])

    def check_memory(self) -> None:
        """Refuse a member whose fit alone would need more than the job has."""
        allowed = resources.available_memory(self._settings)
        for member in self:
            if (needed := sum(self._sizes([member]))) > allowed:
                raise UsageError(
                    f"Fitting {member[0].run.name} needs about {needed / resources.GIB:.1f} GB of "
                    f"memory, and --mem allows {allowed / resources.GIB:.1f} GB. Give the job "
                    "more, or use fewer parcels, a shorter --span or --analyses none."
                )

    def batches(self, members: Sequence[Member]) -> Iterator[Sequence[Member]]:
        """Cut members who share a design into as few batches as the memory allows."""
        shared, each = self._sizes(members)
        room = min(LARGEST_BATCH_BYTES, resources.available_memory(self._settings) - shared)
        yield from (members[some] for some in spans(len(members), max(1, room // each)))

    def _sizes(self, members: Sequence[Member]) -> tuple[int, int]:
        """Return the bytes that a fit needs in any case, and those that each member adds."""
        n_rows = sum(len(listening.volumes) for listening in members[0])
        n_targets = max(one.scan.n_parcels for member in members for one in member if one.scan)
        pooled = len(self.pool(members[0][0])) * n_rows * n_targets * 4
        return (
            resources.shared_bytes(n_rows, self._settings) + pooled,
            resources.subject_bytes(n_rows, n_targets, self._settings),
        )

    def _require_company(self, member: Member) -> None:
        name, story, pool = member[0].run.name, member[0].story, self.pool(member[0])
        if self._settings.across_stories and len({one.story for one in member}) < 2:
            raise DataError(
                f"{name}: --across-stories holds out whole stories, and this person has "
                f"only {story}. Select more of their runs, or drop the option."
            )
        if len({one.timeline.tr for one in [*member, *pool]}) > 1:
            raise DataError(f"{name} cannot share a model with runs of another TR. Select one TR.")
        if len({one.person for one in pool}) == 1:
            raise DataError(
                f"{name}: --estimator pooled needs others who heard {story}, and none is "
                "selected. Select some, or exclude the run."
            )


def _space(listening: Listening) -> str:
    return join_entities(pick(listening.entities, SPACE_ENTITIES))
