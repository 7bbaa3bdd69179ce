"""Kill both levels at random moments, and check that the same commands then finish the job.

python -m benchmarks.kills WORK
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tests.studies import Study, tables_in, write_tiny_model


def count_files(folder):
    return sum(1 for _ in folder.rglob("*"))


def finish_through_kills(study, n_kills):
    """Return how many kills landed. Each comes after a random number of files has appeared."""
    study.options |= {"analyses": "heads", "null_shifts": 2}
    levels = [study.command(), [*study.command()[:5], "group"]]
    study.participant().succeeded()
    study.group().succeeded()
    expected, n_files = tables_in(study.output), count_files(study.output)
    pages = {path: path.read_bytes() for path in study.output.glob("*.html")}
    rng, killed = np.random.default_rng(0), 0
    while killed < n_kills:
        shutil.rmtree(study.output)
        moments = sorted(rng.integers(1, n_files, min(5, n_kills - killed)))
        for command in levels:
            while moments:
                job = subprocess.Popen(command, stderr=subprocess.DEVNULL)
                while job.poll() is None and count_files(study.output) < moments[0]:
                    time.sleep(0.001)
                job.kill()
                if job.wait() == 0:
                    break
                assert job.returncode == -9
                assert tables_in(study.output).items() <= expected.items()
                killed, moments = killed + 1, moments[1:]
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        assert tables_in(study.output) == expected
        assert {path: path.read_bytes() for path in pages} == pages
    return killed


if __name__ == "__main__":
    work = Path(sys.argv[1])
    simulated = Study(work, write_tiny_model(work / "model")).with_images(4)
    print(finish_through_kills(simulated, 30), "kills, and every table and page is byte-identical")
