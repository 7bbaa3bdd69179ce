"""Time every stage, and whole studies, beside the best use of today's libraries.

python -m benchmarks.speed DATA WORK [PART ...]
"""

import sys
from pathlib import Path

from benchmarks import limit, paper_sized, stages, studies
from benchmarks.inputs import Inputs
from benchmarks.timing import let_openblas_choose

PARTS = (limit.hardware, stages.ridge, stages.parcellation, stages.features, stages.decoding)
PARTS += (studies.small, studies.voxelwise, paper_sized.paper)

if __name__ == "__main__":
    let_openblas_choose()
    inputs = Inputs(*(Path(folder).absolute() for folder in sys.argv[1:3]))
    inputs.work.mkdir(parents=True, exist_ok=True)
    known = {part.__name__: part for part in PARTS}
    for name in sys.argv[3:] or known:
        known[name](inputs)
