#!/bin/bash
# Real signals painted into volumes, and what one process of a plain install makes of them.
set -euo pipefail
source .ci/common.sh
export TEMPLATEFLOW_HOME=$SHARED/data/templateflow

"$BIN/python" "$SHARED/tools/make_fmriprep_tree.py" "$SCRATCH/bids" --subjects 3
chmod -R a+rX "$SCRATCH/bids"
for level in participant group; do
    "$BIN/bids-encoding" "$SCRATCH/bids" "$SCRATCH/reference" $level "${OPTIONS[@]}"
done
"$BIN/bids-validator-deno" "$SCRATCH/reference"
