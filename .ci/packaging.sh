#!/bin/bash
# A built wheel and a git URL each install outside the checkout, and run the demo.
set -euo pipefail
source .ci/common.sh
checkout=$PWD venv=$SCRATCH/venv

git clone --quiet . "$SCRATCH/clone"
"$BIN/python" -m build --wheel --outdir "$SCRATCH/dist" "$SCRATCH/clone" >/dev/null
python3 -m venv "$venv"
cd "$SCRATCH"
for package in dist/*.whl "git+file://$checkout"; do
    "$venv/bin/pip" install --quiet --constraint "$checkout/requirements.lock" "$package"
    time "$venv/bin/bids-encoding-tools" demo
    test -s demo/output/group.html
    "$venv/bin/pip" uninstall --quiet --yes bids-encoding
    rm -r demo/bids demo/output
done
rm -r "$venv" demo
