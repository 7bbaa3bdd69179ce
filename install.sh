#!/bin/sh
# Install the tested versions into a virtual environment. The Makefile and both containers use it.
#
#   ./install.sh VENV [auto|cpu|cuda] [dev]
#
# `auto` takes torch's CPU build unless there is an NVIDIA driver. `dev` adds the test tools, and
# links the environment to this checkout.
set -eu
venv=$1 variant=${2:-auto} purpose=${3:-}
source=$(cd "$(dirname "$0")" && pwd)
pip_install() { "$venv/bin/pip" install --quiet --constraint "$source/requirements.lock" "$@"; }

[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
pip_install pip
if [ "$variant" = auto ]; then
    if command -v nvidia-smi >/dev/null && nvidia-smi >/dev/null 2>&1; then variant=cuda; else variant=cpu; fi
fi
if [ "$variant" = cpu ] && [ "$(uname)" = Linux ]; then
    # PyPI has only the CUDA build, of several GB. A site's own index may have the CPU build.
    torch="$(grep '^torch==' "$source/requirements.lock")+cpu"
    pip_install --no-deps "$torch" 2>/dev/null ||
        pip_install --no-deps --index-url https://download.pytorch.org/whl/cpu "$torch"
fi
if [ "$purpose" = dev ]; then pip_install --editable "${source}[dev]"; else pip_install "$source"; fi
"$venv/bin/bids-encoding-tools" fetch --only spacy
