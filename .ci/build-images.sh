#!/bin/bash
# Build both recipes from a base image that is made here, since CI has no registry and no engine.
set -euo pipefail
source .ci/common.sh

context=$SCRATCH/context
mkdir -p "$context"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$context"
cp -rL "$SHARED/data/templateflow" "$context/container/"
chmod -R a+rX,u+w "$context"

# A build needs this machine's certificates and wheels, and micromamba for the spaCy pipeline.
certificates=/etc/ssl/certs/ca-certificates.crt
printf '[global]\ncert = %s\nfind-links = %s\n' $certificates "${PIP_FIND_LINKS:-}" >"$SCRATCH/pip.conf"
mounts=("$certificates:$certificates" "$SCRATCH/pip.conf:/etc/pip.conf"
    "$(command -v micromamba):/usr/local/bin/micromamba" ${PIP_FIND_LINKS:+"$PIP_FIND_LINKS:$PIP_FIND_LINKS"})
export SSL_CERT_FILE=$certificates
volumes=() binds=() arguments=() variables=()
for mount in "${mounts[@]}"; do volumes+=(-v "$mount:ro"); binds+=(--bind "$mount:ro"); done
for name in SSL_CERT_FILE ${!HF_HUB_@}; do
    arguments+=(--build-arg "$name=${!name}")
    variables+=("APPTAINERENV_$name=${!name}")
done

stage "Base image"
mmdebstrap --quiet --variant=minbase --include=python3,python3-venv,ca-certificates \
    --customize-hook="cd \$1 && mkdir -p .${PIP_FIND_LINKS:-} && touch etc/pip.conf usr/local/bin/micromamba" \
    bookworm "$SCRATCH/base.tar" # Apptainer binds only onto what exists.
podman import --quiet --change ENV=PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin "$SCRATCH/base.tar" \
    localhost/base:bookworm
podman save --quiet -o "$SCRATCH/base-image.tar" localhost/base:bookworm
chmod a+r "$SCRATCH/base-image.tar"

stage "Dockerfile"
buildah build --format docker --pull-never --isolation chroot "${volumes[@]}" "${arguments[@]}" \
    --build-arg BASE_IMAGE=localhost/base:bookworm -t localhost/bids-encoding "$context"

stage "singularity.def"
micromamba create -y -q -p "$SCRATCH/apptainer" -c conda-forge apptainer
cd "$context"
as_nobody "${variables[@]}" apptainer build --sandbox "${binds[@]}" --build-arg BOOTSTRAP=docker-archive \
    --build-arg IMAGE="$SCRATCH/base-image.tar" "$SCRATCH/nobody/box" singularity.def

stage "Built"
podman images --format '{{.Repository}} {{.Size}}' localhost/bids-encoding
