"""Story time cut into volumes, and the volumes that are modelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bids_encoding.dataset.transcript import Transcript

PASSAGE_GAP_SECONDS = 15


def to_volumes(seconds: float, tr: float) -> int:
    """Round a time span to volumes, with halves going up."""
    return math.floor(round(seconds / tr, 9) + 0.5)


def delays_in_volumes(delays: Sequence[float], tr: float) -> list[int]:
    """Round delays to whole volumes of at least 1, without duplicates."""
    return sorted({max(1, to_volumes(seconds, tr)) for seconds in delays})


def split_offset(offset: float, tr: float) -> tuple[int, float]:
    """Return the scan volume that holds a story's time 0, and how far into it that falls."""
    first = math.floor(round(offset / tr, 9))
    return first, max(0.0, round(offset - first * tr, 6))


@dataclass(frozen=True, eq=False)
class Timeline:
    """A transcript on a grid of volumes. Volume 0 holds the stimulus's time 0.

    Attributes:
        phase: Seconds from the start of volume 0 to the story's time 0.
        start_time: Seconds into a volume at which it counts as sampled, or None for its middle.
    """

    transcript: Transcript
    tr: float
    phase: float = 0.0
    start_time: float | None = None

    @cached_property
    def volume_of_word(self) -> np.ndarray:
        """The volume in which each word ends."""
        return self.volume_at(self.transcript.ends)

    @property
    def n_volumes(self) -> int:
        """The number of volumes up to the last word's."""
        return int(self.volume_of_word.max()) + 1

    @property
    def sample_times(self) -> np.ndarray:
        """The story time at which each volume counts as sampled."""
        within = self.tr / 2 if self.start_time is None else self.start_time
        return np.arange(self.n_volumes) * self.tr + within - self.phase

    def volume_at(self, times: np.ndarray) -> np.ndarray:
        """Return the volume whose window holds each story time."""
        return np.floor(np.round((times + self.phase) / self.tr, 9)).astype(int)

    def modelled(self, longest_delay: int, trim: float, span: Sequence[float] = ()) -> np.ndarray:
        """Return the volumes of every passage and its delayed response, less `trim` at each end."""
        order = np.argsort(self.transcript.ends, kind="stable")
        gaps = self.transcript.starts[order][1:] - self.transcript.ends[order][:-1]
        passages = np.split(
            self.volume_of_word[order], np.flatnonzero(gaps > PASSAGE_GAP_SECONDS) + 1
        )
        cut = to_volumes(trim, self.tr)
        volumes = np.unique(
            np.concatenate(
                [
                    np.arange(words[0] + cut, words[-1] + longest_delay + 1 - cut)
                    for words in passages
                ]
            )
        )
        if span:
            starts = np.round(volumes * self.tr - self.phase, 6)
            volumes = volumes[(starts >= span[0]) & (starts < span[1])]
        return volumes
