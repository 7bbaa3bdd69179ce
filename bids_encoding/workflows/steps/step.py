"""The one shape of every step: declared inputs, a worker, and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bids_encoding.derivatives.store import Output
from bids_encoding.workflows.stories import Product

if TYPE_CHECKING:
    from bids_encoding.workflows.cohort import Cohort


@dataclass(frozen=True)
class Result:
    """One listening's outputs. The first is a statmap whose `desc` is the step's name."""

    outputs: Sequence[Output]
    shared_files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """Fits that are stored, and skipped, together.

    Attributes:
        needs: The story products that it reads, or that the group level reads beside it.
        work: Returns a result for each of the cohort's listenings.
        settings: Options that it depends on, beyond those of every fit.
    """

    name: str
    needs: tuple[Product, ...]
    work: Callable[["Cohort"], list[Result]]
    settings: tuple[str, ...] = ()
