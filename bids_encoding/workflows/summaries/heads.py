"""The heads' scores, and the PCA of their weights."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bids_encoding.derivatives import files
from bids_encoding.derivatives.series import parcel_table
from bids_encoding.derivatives.store import Output
from bids_encoding.features.syntax import CLARK_HEADS, CLARK_MODEL
from bids_encoding.machine import spans
from bids_encoding.stats.basics import correlate, divide, mean
from bids_encoding.stats.heads import principal_components
from bids_encoding.workflows.sample import Sample, UnsupportedError
from bids_encoding.workflows.summaries.regional import tidy_regions


def summarise(sample: Sample, step: str = "heads") -> Iterator[Output]:
    """Yield the scores and the PCA of the model's heads, or of a control's."""
    gathered = sample.gather(step)
    description = "The mean r of each head's part of the joint fit. Not corrected for chance."
    people = {"NumberOfPeople": len({one.person for one in sample.fitted if step in one.steps})}
    table = parcel_table(sample.parcels.names, gathered.columns, np.tanh(gathered.mean.T))
    yield Output(step, "statmap", table, description, metadata=people)
    yield Output(step, "rois", tidy_regions(sample, step, lambda head: {"head": head}), description)
    yield from _pca(sample, step, gathered.columns, people)


def _pca(sample: Sample, step: str, heads: list[str], people: dict[str, int]) -> Iterator[Output]:
    parcels = sample.language_parcels
    norms = weight_norms(sample, step, parcels)
    present = np.isfinite(norms).all(axis=0)
    if present.sum() < 2 or len(heads) < 3:
        raise UnsupportedError("the PCA needs three heads and two parcels")
    pca = principal_components(norms[:, present])
    names = [f"PC{i + 1}" for i in range(len(pca.explained))]
    desc = "pca" if step == "heads" else f"pca{step.title()}"

    table = pd.DataFrame(
        {"head": heads, "layer": [int(head[1:].partition("H")[0]) for head in heads]}
    )
    table["distance"] = np.nan
    if step == "heads":
        stories = [
            files.read_arrays(path)["distance"].ravel()
            for path in sample.shared_files(step, "lookback")
        ]
        table["distance"] = mean(np.array(stories))
    is_clarks = step == "heads" and sample.study.entities["model"] == CLARK_MODEL
    table["clark"] = [
        " ".join(d for d, h in CLARK_HEADS.items() if is_clarks and h == head) for head in heads
    ]
    used = (
        "parcels with reliable ISC"
        if not sample.parcels.regions
        else "parcels of the language regions"
    )
    description = (
        f"PCA of the heads' weight norms, with heads as samples and {present.sum()} {used} as "
        "features."
    )
    yield Output(
        desc,
        "components",
        table.assign(**dict(zip(names, pca.scores.T, strict=True))),
        description,
        metadata=people,
    )

    correlations = {
        f"r_{name}": correlate(pca.scores, table[[name]].to_numpy(float))
        for name in ("layer", "distance")
    }
    yield Output(
        desc,
        "variance",
        pd.DataFrame({"component": names, "explained": pca.explained, **correlations}),
        description,
        metadata=people,
    )
    loadings = np.full((len(names), len(sample.parcels.names)), np.nan)
    loadings[:, parcels[present]] = pca.loadings.T
    yield Output(
        desc,
        "statmap",
        parcel_table(sample.parcels.names, names, loadings),
        description,
        maps=names[:2] if step == "heads" else (),
        metadata=people,
    )


def weight_norms(sample: Sample, step: str, parcels: np.ndarray) -> np.ndarray:
    """Return [head, parcel] L2 norms of the z-scored weights, averaged over people first."""
    by_basis = defaultdict(list)
    for runs in sample.runs_of.values():
        own = [one for one in runs if step in one.steps]
        for one in own:
            by_basis[one.steps[step]["SharedFiles"]["basis"]].append((one, 1 / len(own)))
    columns = files.read_arrays(
        next(iter(sample.records(step).values())).require("duals"), "columns"
    )["columns"]
    total, count = np.zeros((columns.size, len(parcels)), np.float32), np.zeros(len(parcels))
    for name, shares in by_basis.items():
        basis = files.read_arrays(sample.store.root / name)["basis"]
        summed = np.zeros((len(basis), len(parcels)), np.float32)
        for one, share in shares:
            stored = files.read_arrays(one.steps[step].require("duals"), "names", "duals")
            duals = sample.parcels.arrange(stored["names"].tolist(), stored["duals"].T)[parcels].T
            summed += share * np.nan_to_num(duals)
            count += share * np.isfinite(duals[0])
        for some in spans(len(parcels), 2048):
            total[:, some] += basis.T @ summed[:, some]
    return divide(np.array([np.linalg.norm(total[head], axis=0) for head in columns], float), count)
