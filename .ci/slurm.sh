#!/bin/bash
# The chain on a real one-node Slurm: a task is killed, and submitting again completes it.
set -euo pipefail
source .ci/common.sh
export TEMPLATEFLOW_HOME=$SHARED/data/templateflow SLURM_STATE=$SCRATCH/slurm
export SLURM_CONF=$SLURM_STATE/slurm.conf
output="$SCRATCH/the chain's output"
logs=$output/logs/slurm

mkdir -p "$SLURM_STATE"
bash "$SHARED/tools/slurm.sh" start
trap 'tail -n 3 "$logs"/*.log; bash "$SHARED/tools/slurm.sh" stop' EXIT

submit() {
    "$BIN/bids-encoding-tools" slurm "$SCRATCH/bids" "$output" --submit --batch-size 2 --nprocs 2 "${OPTIONS[@]}"
}
wait_until() { timeout 900 bash -c "until $1; do sleep 0.2; done"; }
export logs

array=$(submit | sed -n 's/^participants: job //p')
wait_until "grep -qs 'fitting transformations' \"\$logs\"/participants-${array}_0.log"
scancel --full --signal=KILL "${array}_0"
wait_until '[ -z "$(squeue -h)" ]'
test ! -e "$output/group.html"

submit
grep -q -- '--array=0-0' "$logs/participants.sh"
wait_until '[ -z "$(squeue -h)" ]'
same_as_reference "$output"
