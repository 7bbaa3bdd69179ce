"""From arrays to a head map: which of BERT's heads predicts a simulated parcel?

python examples/head_map.py head_map.png
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

from bids_encoding import BandedRidge, story_features
from bids_encoding.simulate.brains import noise, planted_response
from bids_encoding.simulate.story import write_transcript

DELAYS = (1, 2, 3, 4)

# With your own data, give your transcript here, and your [volume, parcel] array as `series`.
with TemporaryDirectory() as folder:
    write_transcript(transcript := Path(folder, "story.csv"))
    features = story_features(transcript, tr=1.5, features=["transformations"])
heads = features["transformations"]  # [volume, layer, head, dim]
n_volumes, n_layers, n_heads, _ = heads.shape
planted = planted_response(heads[:, 3, 6], n_volumes)  # Layer 4, head 7.
series = planted[:, None] + 0.6 * noise(n_volumes, 20, np.random.default_rng(0))


def delayed(values):
    """Return [volume, ..., delay]."""
    return np.stack([np.concatenate([0 * values[:d], values[:-d]]) for d in DELAYS], axis=-1)


names = ("transformations", "silence", "counts", "phonemes")
bands = [delayed(features[name]).reshape(n_volumes, -1) for name in names]
design, scores = np.hstack(bands), []
for test in np.array_split(np.arange(n_volumes), 3):
    train = np.setdiff1d(np.arange(n_volumes), test)
    model = BandedRidge([band.shape[1] for band in bands]).fit(design[train], series[train])
    weights = model.coef_[:, : bands[0].shape[1]].reshape(series.shape[1], n_layers * n_heads, -1)
    held_out = bands[0][test].reshape(len(test), n_layers * n_heads, -1)
    predicted = np.einsum("vhc,phc->phv", held_out, weights)  # Each head's weights alone.
    pairs = zip(predicted, series[test].T, strict=True)
    scores += [np.corrcoef(by_head, actual)[-1, :-1] for by_head, actual in pairs]
head_map = np.mean(scores, axis=0).reshape(n_layers, n_heads)

figure = Figure(figsize=(5, 4), layout="constrained")
axis = figure.subplots(subplot_kw={"xlabel": "Head", "ylabel": "Layer"})
edges = (0.5, n_heads + 0.5, 0.5, n_layers + 0.5)
figure.colorbar(axis.imshow(head_map, origin="lower", extent=edges), label="Held-out r")
figure.savefig(sys.argv[1])
layer, head = np.add(np.unravel_index(head_map.argmax(), head_map.shape), 1)
print(f"The best head is layer {layer}, head {head}")
