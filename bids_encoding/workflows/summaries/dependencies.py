"""Which heads carry each dependency, and whether those heads also predict each region."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Output
from bids_encoding.features.syntax import CLARK_HEADS, CLARK_MODEL
from bids_encoding.stats.basics import mean
from bids_encoding.stats.heads import correspondence
from bids_encoding.stats.inference import bootstrap_interval
from bids_encoding.workflows.sample import Sample
from bids_encoding.workflows.summaries.regional import fdr_within, labelled, tidy_regions


def summarise(sample: Sample) -> Iterator[Output]:
    """Yield the decoding, the best heads, their brain scores, and the correspondence."""
    accuracy, reasons = read_decoding(sample, "dependencies", "decoding")
    yield decoding_output(accuracy, "decoding")
    is_clarks = sample.study.entities["model"] == CLARK_MODEL
    best = pd.DataFrame(
        [
            {
                "dependency": name,
                "best_head": None if reason else scores.idxmax(),
                "accuracy": scores.max(),
                "clark_head": CLARK_HEADS.get(name) if is_clarks else None,
                "reason": reason,
            }
            for (name, scores), reason in zip(accuracy.items(), reasons, strict=True)
        ]
    )
    yield Output(
        "decoding",
        "dependencies",
        best,
        "The best head for each dependency. A story's fits use that story's own best head.",
    )

    def labels(column: str) -> dict[str, object]:
        return dict(zip(("dependency", "predictor"), column.rsplit("_", 1), strict=True))

    yield Output(
        "dependencies",
        "rois",
        tidy_regions(sample, "dependencies", labels),
        "Brain prediction by each dependency's predictors. Not corrected for chance.",
    )
    yield from correspondence_outputs(sample, "heads", accuracy)


def read_decoding(sample: Sample, step: str, product: str) -> tuple[pd.DataFrame, list[str]]:
    """Return accuracy by head and dependency, averaged over stories, and why any is missing."""
    stories = [
        files.read_arrays(path, "accuracy", "dependencies", "reasons")
        for path in sample.shared_files(step, product)
    ]
    accuracy = pd.DataFrame(
        mean(np.array([story["accuracy"] for story in stories])),
        index=sample.gather("heads").columns,
        columns=stories[0]["dependencies"].tolist(),
    )
    return accuracy, [
        str(reason) if missing else ""
        for reason, missing in zip(stories[0]["reasons"], accuracy.isna().all(), strict=True)
    ]


def decoding_output(accuracy: pd.DataFrame, desc: str) -> Output:
    """Return the table with a row for each head and a column for each dependency."""
    return Output(
        desc,
        "statmap",
        accuracy.reset_index(names="head"),
        "How well each head's transformations tell that a dependency occurs in a volume.",
        other_columns="Balanced accuracy, in nested contiguous folds; n/a if too rare.",
    )


def correspondence_outputs(sample: Sample, step: str, accuracy: pd.DataFrame) -> Iterator[Output]:
    """Yield the correspondence in each region, and each region's mean over dependencies."""
    regions, scores = sample.region_table(), sample.gather(step).by_region
    regions["n"] = np.isfinite(scores[..., 0]).sum(axis=0)
    rho, p = correspondence(accuracy.to_numpy(), mean(scores).T, sample.seed)
    table = pd.concat(
        [
            labelled(regions.assign(rho=rho[i], p=p[i]), {"dependency": name})
            for i, name in enumerate(accuracy.columns)
        ],
        ignore_index=True,
    )
    table["q"] = fdr_within(table, "p", ["hemisphere"])
    yield Output(
        step,
        "correspondence",
        table,
        "p is a two-sided test that permutes the heads, with FDR over all of a hemisphere's cells.",
    )
    centre, low, high = bootstrap_interval(rho, sample.seed, np.mean)
    yield Output(
        step,
        "means",
        regions.assign(rho=centre, ci_low=low, ci_high=high),
        "Each region's mean correspondence, with an interval over the dependencies.",
    )
