"""What every column of every table means. The sidecars are written from this."""

import re
from collections.abc import Iterable

COLUMNS = {
    "name": "The parcel, or `v` and the number of a voxel or vertex in the image's file order.",
    "n": "The number of people behind the value.",
    "n_parcels": "The number of parcels in the region.",
    "hemisphere": "L, R, or both where the sides are unknown.",
    "roi": "The region of interest.",
    "feature_set": "The feature set in the main band.",
    "other_set": "The feature set that it is compared with.",
    "r": "The correlation of the main band's held-out prediction with the series, over folds.",
    "r_joint": "The same for the prediction of all bands together.",
    "r_chance": "The mean r of fits whose main band was shifted circularly in time.",
    "ceiling": "The correlation with the mean of all people, oneself included, in the test folds.",
    "isc": "The correlation with the mean of the other people, in the test folds.",
    "reliable": "Whether the ISC is at least 0.1 and above zero at q < 0.05.",
    "percent_ceiling": "100 atanh(r) / atanh(ceiling). For a region, the median over people.",
    "percent_chance": "The same for r_chance.",
    "ci_low": "The lower end of the 95% bootstrap interval of the row's main estimate.",
    "ci_high": "Its upper end.",
    "p": "The p value of the test that the table's description names.",
    "q": "Benjamini-Hochberg q of p, or of p_stimulus where fits were pooled.",
    "p_bootstrap": "The paper's shifted bootstrap against zero. Too liberal in small samples.",
    "p_stimulus": "One-sided t-test of the group's r against its shifted fits.",
    "q_stimulus": "Benjamini-Hochberg q of p_stimulus.",
    "significant": "Whether q_stimulus is below 0.05; without shifts, whether q is.",
    "measure": "What was compared.",
    "difference": "The mean over people of the first value minus the second.",
    "head": "The attention head: L and its layer, H and its number, both from 1.",
    "layer": "The layer, from 1.",
    "other_layer": "The layer of the other feature set.",
    "distance": "How many tokens back the head attends, on average.",
    "clark": "The dependencies that Clark et al. (2019) tied to the head.",
    "component": "The principal component.",
    "explained": "Its share of the variance over heads.",
    "r_layer": "Its correlation over heads with their layer.",
    "r_distance": "Its correlation over heads with their look-back distance.",
    "dependency": "The dependency relation.",
    "best_head": "The head from which it is decoded best.",
    "clark_head": "The head that Clark et al. (2019) tied to it.",
    "accuracy": "The best head's balanced accuracy.",
    "reason": "Why the dependency could not be decoded.",
    "predictor": "best: the best head; clark: Clark's head; projection: the best head along its "
    "decoder's weights; indicator: the dependency itself.",
    "rho": "Spearman's correlation over heads of decoding accuracy with the region's score.",
    "share": "split: the set's part of the joint r; unique: r lost without it; all: the joint r.",
    "partial_r": "The mean correlation with the other set's prediction at that layer held fixed.",
    "embeddings": "The value for the embeddings.",
    "transformations": "The value for the transformations.",
    "second_order": "The correlation of the two layers' time-by-time dissimilarities.",
    "pattern": "The mean correlation of the two layers' vectors within a volume.",
    "sd": "The standard deviation over volumes.",
    "lag": "The lag in volumes.",
    "autocorrelation": "The features' correlation with themselves at that lag, over dimensions.",
    "scan": "The run.",
    "story": "The story.",
    "n_volumes": "The number of modelled volumes.",
    "n_censored": "The number of the run's volumes that were censored.",
    "coverage": "The share of the parcel that has data.",
    "parcels_present": "The share of the parcels that have a series.",
    "mean_fd": "The mean framewise displacement, in millimetres.",
    "framewise_displacement": "Head movement since the previous volume, in millimetres.",
    "lag_others": "Seconds by which the run follows the other people; negative is early.",
    "r_others": "Its correlation with them at that lag, in the parcels of highest ISC.",
    "lag_words": "Seconds by which the run's response follows the word rate.",
    "flag": "What seems wrong with the run's timing.",
}
PATTERNS = {
    r"L\d+H\d+": "The r of this head's part of the joint fit. Not corrected for chance.",
    r"PC\d+": "The score or loading on this principal component.",
    r"shift\d+": "The r of one fit whose main band was shifted in time.",
    r"\w+_L\d+_partial": "This layer's r with the other set's prediction at that layer held fixed.",
    r"\w+_L\d+": "The r of a fit to this layer alone. Not corrected for chance.",
    r"preference_\w+": "The best layer, where both sets' best is above 20% of the ceiling.",
    r"specificity_\w+": "The L2 norm of the layer-to-layer differences in percent of ceiling.",
    r".+_(best|clark|projection|indicator)": "The r of a fit to this predictor of the dependency.",
    r"\w+_split": "This set's part of the joint fit's r. The parts sum to r.",
    r"\w+_unique": "The joint fit's r minus that of a fit without this set.",
}


def describe_columns(names: Iterable[str], other: str = "") -> dict[str, dict[str, str]]:
    """Return a sidecar's entries. `other` describes columns that are named by the data."""
    described = {}
    for name in names:
        matches = (text for pattern, text in PATTERNS.items() if re.fullmatch(pattern, name))
        text = COLUMNS.get(name) or next(matches, other)
        if not text:
            raise KeyError(f"the column {name!r} has no description")
        described[name] = {"Description": text}
    return described
