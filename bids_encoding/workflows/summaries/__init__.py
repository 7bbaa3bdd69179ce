"""The tables of the group level. A new analysis is one module, and one line in `SUMMARIES`."""

from collections.abc import Callable, Iterator

from bids_encoding.derivatives.store import Output
from bids_encoding.workflows.sample import Sample
from bids_encoding.workflows.summaries import (
    controls,
    dependencies,
    feature_sets,
    geometry,
    heads,
    layers,
    partition,
    quality,
)

Summary = tuple[Callable[[Sample], Iterator[Output]], Callable[[Sample], bool]]
"""What makes an analysis's tables, and what tells whether the participants ran it."""

SUMMARIES: dict[str, Summary] = {
    "quality": (quality.summarise, lambda _: True),
    "feature sets": (feature_sets.summarise, lambda sample: bool(feature_sets.names_of(sample))),
    "partition": (partition.summarise, lambda sample: sample.has("partition")),
    "heads": (heads.summarise, lambda sample: sample.has("heads")),
    "layers": (layers.summarise, lambda sample: sample.has("layers")),
    "dependencies": (dependencies.summarise, lambda sample: sample.has("dependencies")),
    "controls": (controls.summarise, lambda sample: sample.has("untrained")),
    "geometry": (geometry.summarise, lambda sample: bool(geometry.files_of(sample))),
}
