"""The PCA and the correspondence again, for shuffled heads and for an untrained model."""

from collections.abc import Iterator

from bids_encoding.derivatives.store import Output
from bids_encoding.workflows.sample import Sample
from bids_encoding.workflows.summaries import dependencies, heads


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield each control's decoding, scores, PCA and correspondence."""
    for step in ("shuffled", "untrained"):
        name = f"decoding{step.title()}"
        accuracy, _ = dependencies.read_decoding(sample, step, name)
        yield dependencies.decoding_output(accuracy, name)
        yield from heads.summarise(sample, step)
        yield from dependencies.correspondence_outputs(sample, step, accuracy)
