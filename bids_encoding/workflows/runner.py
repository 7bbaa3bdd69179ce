"""Taking a plan's listenings through the steps that the settings ask for."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from bids_encoding.derivatives.store import Store
from bids_encoding.errors import UsageError
from bids_encoding.settings import Settings
from bids_encoding.workflows.ledger import Ledger
from bids_encoding.workflows.members import Member, Members
from bids_encoding.workflows.plan import Listening, Plan
from bids_encoding.workflows.products import GEOMETRY, NUISANCE, feature_set
from bids_encoding.workflows.steps import steps_for
from bids_encoding.workflows.stories import Product, Stories, Story
from bids_encoding.workflows.toolkit import Toolkit

logger = logging.getLogger(__name__)


class Runner:
    """Checks, then computes the stories' products, then fits. A fault costs only its own runs."""

    def __init__(self, settings: Settings, store: Store, plan: Plan) -> None:
        self._settings, self._store, self._plan = settings, store, plan
        self._tools = Toolkit(settings)
        self._stories = Stories(self._tools, store)
        self._steps = steps_for(settings)

    def check(self) -> None:
        """Refuse, before any long work, what could not be finished or must not be replaced."""
        settings, labels = self._settings, {one.story for one in self._plan.usable}
        if settings.device.startswith("cuda"):
            logger.info("Computing on %s", self._tools.machine.device)
        for name, path in settings.feature_files.items():
            if len(labels) > 1 and "{story}" not in path:
                raise UsageError(
                    f"--feature-file {name} is one file, and {len(labels)} stories are "
                    "selected. Put {story} in its path, or select one with --task-id."
                )
        own = {name: feature_set(name, settings).product for name in settings.feature_files}
        names = {product.name for product in own.values()}
        for story, listenings in self._by_story().items():
            story.provenance(product for product in self._products() if product.name not in names)
            with self._plan.guard(*(listening.run for listening in listenings)):
                for product in own.values():
                    product.compute(story)
        if not settings.features_only:
            members = Members(self._plan.usable, self._plan, settings)
            members.check_memory()
            self._ledger(members).refuse_clashes()

    def prepare_stories(self) -> None:
        """Compute each story's products, so that a model is loaded once."""
        for product in self._products():
            for story, listenings in self._by_story().items():
                with self._plan.guard(*(listening.run for listening in listenings)):
                    story.prepare(product)
                story.forget()
        self._tools.unload()

    def unfinished(self) -> list[Listening]:
        """Return the listenings that some step has yet to be fitted for."""
        members = Members(self._plan.usable, self._plan, self._settings)
        return [one for member in self._to_fit(members, self._ledger(members)) for one in member]

    def fit(self, listenings: Sequence[Listening]) -> None:
        """Run every unfinished step for these listenings, in cohorts that share a design."""
        members = Members(listenings, self._plan, self._settings)
        ledger = self._ledger(members)
        ledger.delete_outdated()
        cohorts = defaultdict(list)
        for member in self._to_fit(members, ledger):
            design = tuple((self._stories.of(one), one.volumes.tobytes()) for one in member)
            cohorts[design].append(member)
        for cohort in cohorts.values():
            for batch in members.batches(cohort):
                with self._plan.guard(*(one.run for member in batch for one in member)):
                    self._fit_batch(batch, members.pool(batch[0][0]), ledger)

    def _to_fit(self, members: Members, ledger: Ledger) -> list[Member]:
        return [m for m in members if not all(ledger.is_finished(step, m) for step in self._steps)]

    def _fit_batch(self, batch: Sequence[Member], pool: list[Listening], ledger: Ledger) -> None:
        from bids_encoding.workflows.cohort import Cohort

        stories = [self._stories.of(listening) for listening in batch[0]]
        cohort = Cohort(stories, batch, self._store, pool)
        label = "+".join(story.label for story in stories)
        for step in self._steps:
            cohort.members = [member for member in batch if not ledger.is_finished(step, member)]
            if cohort.members:
                logger.info("%s: fitting %s, n = %d", label, step.name, len(cohort.members))
                places = [(member, one) for member in cohort.members for one in member]
                for (member, listening), result in zip(places, step.work(cohort), strict=True):
                    ledger.save(step, member, listening, result)
        for story in stories:
            story.forget()

    def _ledger(self, members: Members) -> Ledger:
        return Ledger(self._settings, self._store, self._stories, members, self._steps)

    def _products(self) -> list[Product]:
        needed = [NUISANCE, *(product for step in self._steps for product in step.needs)]
        needed += [GEOMETRY] * ("geometry" in self._settings.analyses)
        return list({product.name: product for product in needed}.values())

    def _by_story(self) -> dict[Story, list[Listening]]:
        found = defaultdict(list)
        for listening in self._plan.usable:
            found[self._stories.of(listening)].append(listening)
        return found
