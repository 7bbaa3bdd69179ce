#!/bin/bash
# Both images run both levels with no network, no home, a read-only root and an unknown user.
set -euo pipefail
source .ci/common.sh

# Equal bytes need the same matrix kernels, so a choice of them is passed on.
kernels=()
for name in ${!OPENBLAS_@}; do kernels+=(--env "$name=${!name}"); done

stage "Docker image"
install -d -o 1234 "$SCRATCH/docker"
for level in participant group; do
    podman --runtime runc run --rm --pull=never --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 \
        --network none --read-only --read-only-tmpfs=false --user 1234:1234 --passwd=false \
        --cap-drop all "${kernels[@]}" -v "$SCRATCH/bids:/data:ro" -v "$SCRATCH/docker:/out" \
        localhost/bids-encoding /data /out $level "${OPTIONS[@]}"
done
same_as_reference "$SCRATCH/docker"

stage "Singularity image"
output=$SCRATCH/nobody/output box=$SCRATCH/nobody/box
as_nobody mkdir -p "$output"
cd "$SCRATCH/nobody"
for level in participant group; do
    as_nobody apptainer run --cleanenv --containall --no-home --net --network none "${kernels[@]}" \
        -B "$SCRATCH/bids:/data:ro" -B "$output:/out" "$box" /data /out $level "${OPTIONS[@]}"
done
same_as_reference "$output"

stage "A Slurm script that is written in the image, and runs it"
as_nobody rm "$output/group.html"
as_nobody apptainer exec --cleanenv -B "$SCRATCH/bids" "$box" bids-encoding-tools slurm \
    "$SCRATCH/bids" "$output" --container "$box" --nprocs 2 "${OPTIONS[@]}"
as_nobody bash "$output/logs/slurm/group.sh"
same_as_reference "$output"
