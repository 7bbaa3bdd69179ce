"""The fits of the participant level. A new analysis is one module, and one line in `STEPS`."""

from bids_encoding.settings import Settings
from bids_encoding.workflows.steps import dependencies, feature_sets, heads, layers, partition
from bids_encoding.workflows.steps.step import Step

STEPS = (feature_sets.steps, heads.steps, layers.steps, dependencies.steps, partition.steps)


def steps_for(settings: Settings) -> list[Step]:
    """Return the steps that the settings ask for, in order."""
    return [step for steps in STEPS for step in steps(settings)]
