"""Each participant's report. It uses no plotting library, so a hundred take seconds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bids_encoding.derivatives import files
from bids_encoding.derivatives.fitted import Fitted, load_fitted
from bids_encoding.derivatives.series import from_ranges
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.fingerprints import digest
from bids_encoding.names import SPACE_ENTITIES, join_entities, pick
from bids_encoding.report.cortex import Canvas, canvas_for, symmetric_limit
from bids_encoding.report.methods import REFERENCE, describe_methods, write_citation
from bids_encoding.report.pages import Picture, Section, is_current, picture_uri, write_page
from bids_encoding.stats.basics import mean

BEST_SHARE = 0.05


def write_participant_reports(
    store: Store, subjects: Sequence[str], *, redraw: bool = False
) -> None:
    """Write the reports that are absent or out of date."""
    canvases: dict[str, Canvas] = {}
    for subject in subjects:
        records, left_out = store.records(subject), store.left_out(subject)
        path, fingerprint = (
            store.root / f"sub-{subject}.html",
            digest([r["Fingerprint"] for r in records], left_out),
        )
        if not (records or left_out) or (is_current(path, fingerprint) and not redraw):
            continue
        fitted = list(load_fitted([record for record in records if record.is_whole], left_out))
        sections = [_section(one, store, canvases) for one in fitted]
        methods = dict.fromkeys(map(_methods, fitted))
        if methods and not store.group_records():
            write_citation(store, list(methods))
        write_page(
            path,
            f"Encoding models of sub-{subject}",
            fingerprint,
            sections,
            left_out,
            [*methods, REFERENCE] if methods else [],
        )


def _methods(fitted: Fitted) -> str:
    series, steps = fitted.series, fitted.steps
    settings, versions = (
        {k: v for r in steps.values() for k, v in r[kind].items()}
        for kind in ("Settings", "Versions")
    )
    sets = [name for name, record in steps.items() if record.content.get("FeatureSet")]
    return describe_methods(
        series.entities, settings, versions, sets, denoised=series["AlreadyDenoised"]
    )


def _section(fitted: Fitted, store: Store, canvases: dict[str, Canvas]) -> Section:
    series, steps, entities = fitted.series, fitted.steps, fitted.entities
    section = Section(
        f"{fitted.run}: {fitted.story}",
        {
            "Language model": entities["model"],
            "Parcels": join_entities(pick(entities, SPACE_ENTITIES)),
            "Parcels with data": f"{series['ParcelsPresent']} of {series['NumberOfParcels']}",
            "Story starts at": f"{fitted.record['Inputs']['Offset']:g} s",
            "Volumes modelled": f"{len(fitted.volumes)} of {series['NumberOfVolumes']}",
            "Volumes censored": len(from_ranges(series["CensoredVolumes"])),
            "Mean displacement (mm)": series["MeanFramewiseDisplacement"],
        },
    )

    def draw(
        title: str,
        caption: str,
        names: list[str],
        values: np.ndarray,
        scale: tuple[str, float, float],
    ) -> None:
        if (key := digest(series["SharedFiles"], names)) not in canvases:
            canvases[key] = canvas_for(series, store, names)
        picture = picture_uri(canvases[key].paint(values, *scale))
        section.pictures.append(
            Picture(title, f"{caption} {canvases[key].caption}", picture, scale)
        )

    scores = {
        name: files.read_matrix(record.require("statmap"), labelled=True)
        for name, record in steps.items()
        if record.content.get("FeatureSet")
    }
    if scores:
        limit = symmetric_limit(np.concatenate([values[:, 0] for _, _, values in scores.values()]))
        for name, (names, _, values) in scores.items():
            draw(
                name.capitalize(),
                "Held-out r of the main band.",
                names,
                values[:, 0],
                ("RdBu_r", -limit, limit),
            )
        section.tables["Mean scores over parcels"] = pd.DataFrame(
            [
                {"feature_set": name, **dict(zip(columns, mean(values), strict=True))}
                for name, (_, columns, values) in scores.items()
            ]
        )
    if "heads" in steps:
        section.pictures.append(_heads(steps["heads"]))
    names, _, coverage = files.read_matrix(series.require("coverage"), labelled=True)
    draw(
        "Coverage",
        "The share of each parcel that has data. Under a half, it is n/a.",
        names,
        coverage[:, 0],
        ("cividis", 0, 1),
    )
    if motion := series.file("motion"):
        section.trace = np.nan_to_num(files.read_matrix(motion, labelled=False)[2][:, 0]).tolist()
    return section


def _heads(record: Record) -> Picture:
    _, heads, scores = files.read_matrix(record.require("statmap"), labelled=True)
    ranked = np.argsort(np.nan_to_num(mean(scores, axis=1), nan=-1))
    values = mean(scores[ranked[-max(1, int(BEST_SHARE * len(ranked))) :]])
    n_layers = len({head.partition("H")[0] for head in heads})
    cells = np.arange(len(heads)).reshape(n_layers, -1).repeat(24, 0).repeat(24, 1)
    limit = symmetric_limit(values)
    scale = ("RdBu_r", -limit, limit)
    return Picture(
        "Heads",
        "Layers run down and heads across. Each head's r in the 5% of parcels that the heads "
        "predict best, so the level is optimistic. The highest is "
        f"{heads[np.nan_to_num(values).argmax()]}.",
        picture_uri(Canvas(cells, np.ones(cells.shape), "").paint(values, *scale)),
        scale,
    )
