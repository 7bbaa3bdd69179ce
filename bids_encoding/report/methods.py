"""A methods paragraph, written from the recorded settings."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bids_encoding import __version__
from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Store

REFERENCE = (
    "Kumar, Sumers et al. (2024). Shared functional specialization in transformer-based "
    "language models and the human brain. Nature Communications."
)
CONFOUNDS = {
    "paper": "Six motion parameters, five aCompCor components each of CSF and white matter, "
    "cosines and a polynomial of order 2 were regressed out.",
    "none": "No confounds were regressed out.",
}
RESAMPLING = {
    "mean": "averaged within volumes",
    "sum": "summed within volumes",
    "last": "taken at each volume's last word",
    "lanczos": "resampled with a Lanczos filter",
}
AVERAGE = (
    "The solutions of {candidates} random band weightings were averaged, with bands scaled to "
    "equal variance, and each delay taken as the peak of a gamma-shaped haemodynamic response."
)
ESTIMATORS = {
    "paper": "For each parcel, the best of {candidates} random band weightings was chosen in "
    "three inner folds.",
    "average": AVERAGE,
    "pooled": AVERAGE
    + " Training targets were 20% the participant's own series and 80% the mean of the others'.",
}


def describe_methods(
    entities: Mapping[str, str],
    settings: Mapping[str, Any],
    versions: Mapping[str, Any],
    sets: Collection[str],
    *,
    denoised: bool,
) -> str:
    """Describe the participant level."""
    s = settings
    atlas = " ".join(entities[key] for key in ("atlas", "scale", "seg") if key in entities)
    units = (
        "Voxels or vertices were modelled one by one"
        if atlas == "none"
        else f"Series were averaged within the parcels of the {atlas or 'given'} atlas"
    )
    sentences = [
        f"Encoding models were fitted with bids-encoding {__version__}, after Kumar, Sumers et "
        "al. (2024).",
        units + (f", in {entities['space']} space." if "space" in entities else "."),
        "The input had been denoised already."
        if denoised
        else CONFOUNDS.get(
            s["confounds"],
            f"The confounds of nilearn's '{s['confounds']}' strategy and a polynomial of order 2 "
            "were regressed out.",
        ),
    ]
    if s["censor"]:
        sentences.append(
            f"Volumes with a framewise displacement over {s['censor']:g} mm were censored."
        )
    if "language_model" in s:
        layers = f"layers {', '.join(map(str, s['layers']))}" if s["layers"] else "all layers"
        sentences.append(
            f"Each volume's words, with {s['context']:g} s of context, were given to "
            f"{s['language_model']} (version {versions['language_model'][:12]}, "
            f"{s['precision']}), and the activations of {layers} were "
            f"{RESAMPLING[s['resampling']]}."
        )
    if "syntax" in sets:
        sentences.append(
            f"Parts of speech and dependencies came from spaCy's {versions['spacy_pipeline']}."
        )
    if "static" in sets:
        sentences.append(
            "Static word vectors were those of "
            f"{s['word_vectors'] or 'the spaCy pipeline ' + versions['word_vectors']}."
        )
    folds = (
        "with whole stories held out"
        if s["across_stories"]
        else f"in {s['folds']} contiguous folds"
    )
    span = f", between {s['span'][0]:g} and {s['span'][1]:g} s of the story" if s["span"] else ""
    sentences += [
        f"Each feature set ({', '.join(sets)}) was fitted by banded ridge regression beside three "
        "nuisance bands (silence, word and phoneme counts, phonemes), at delays of "
        f"{', '.join(f'{d:g}' for d in s['delays'])} s, leaving out {s['trim']:g} s at both ends "
        f"of each passage{span}.",
        ESTIMATORS[s["estimator"]].format(**s),
        "The score r is the correlation of the main band's prediction with held-out data, "
        f"{folds}.",
        f"Chance was estimated from {s['null_shifts']} fits with the main band shifted "
        "circularly by at least 30 s."
        if s.get("null_shifts")
        else "Chance was taken to be zero.",
    ]
    return " ".join(sentences)


def describe_group(settings: Mapping[str, Any], n_people: int) -> str:
    """Describe the group level."""
    tests = (
        []
        if settings["estimator"] == "pooled"
        else ["across people by sign flips, against the greater of zero and chance"]
    )
    tests += ["against the shifted fits by a t-test"] * bool(settings.get("null_shifts"))
    return (
        f"The scores of {n_people} people were Fisher-transformed, and expressed as a percentage "
        "of a ceiling: each person's correlation with the mean of all. They were tested "
        f"{', and '.join(tests)}, with Benjamini-Hochberg correction over parcels, and over each "
        "hemisphere's regions."
    )


def write_citation(store: Store, paragraphs: Sequence[str]) -> None:
    """Write the methods as Markdown, in which the user's names stay text."""
    text = "\n\n".join(
        re.sub(r"([<>\[\]*`\\])", r"\\\1", paragraph) for paragraph in [*paragraphs, REFERENCE]
    )
    files.write_bytes(store.root / "logs" / "CITATION.md", f"# Methods\n\n{text}\n".encode())
