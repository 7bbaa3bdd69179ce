"""The demo's story, with simulated word times."""

from pathlib import Path

import numpy as np

PAUSES = {",": 0.25, ".": 0.7}


def write_transcript(path: Path, seed: int = 0, tellings: int = 1) -> float:
    """Write the story as Gentle's CSV, told once or more, and return its length in seconds."""
    rng = np.random.default_rng(seed)
    lines, now = [], 1.0
    paragraphs = Path(__file__).with_name("story.txt").read_text("utf-8").splitlines()
    for paragraph in tellings * paragraphs:
        for written in paragraph.split():
            word = written.rstrip(",.")
            end = now + (0.13 + 0.055 * len(word)) * rng.uniform(0.8, 1.3)
            lines.append(f"{word},{word.lower()},{now:.2f},{end:.2f}\n")
            now = end + PAUSES.get(written[-1], 0.04) * rng.uniform(0.5, 1.5)
        now += 2.5
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), "utf-8")
    return now
