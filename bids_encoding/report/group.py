"""The group's report, and its figures as SVG files."""

import io
from pathlib import Path

import matplotlib as mpl

from bids_encoding.derivatives import files
from bids_encoding.derivatives.store import Record, Store
from bids_encoding.errors import NothingSelectedError
from bids_encoding.fingerprints import digest
from bids_encoding.names import SPACE_ENTITIES, join_entities, pick
from bids_encoding.progress import track
from bids_encoding.report.methods import REFERENCE, describe_group, describe_methods, write_citation
from bids_encoding.report.pages import Picture, Section, data_uri, is_current, write_page

TABLES = {
    "Feature sets in regions": ("features", "rois"),
    "Feature sets compared": ("features", "comparisons"),
    "Shares of the joint fit": ("partition", "rois"),
    "Principal components": ("pca", "variance"),
    "Layers compared": ("layers", "tests"),
    "The best head for each dependency": ("decoding", "dependencies"),
    "Runs: coverage, motion and timing": ("quality", "runs"),
}


def write_group_report(store: Store, *, redraw: bool = False) -> Path:
    """Write `group.html`, unless it is up to date."""
    records, left_out = store.group_records(), store.left_out()
    if not records:
        raise NothingSelectedError(
            f"{store.root} has no group results. Run without --reports-only."
        )
    path, fingerprint = (
        store.root / "group.html",
        digest([r["Fingerprint"] for r in records], left_out),
    )
    if is_current(path, fingerprint) and not redraw:
        return path

    overall = [record for record in records if "stim" not in record.entities]
    several = [record["Study"] for record in overall if len(record["Stories"]) > 1]
    shown = overall + [
        record for record in records if "stim" in record.entities and record["Study"] in several
    ]
    drawn: set[Path] = set()
    sections = [_section(record, store, drawn) for record in track(shown, len(shown), "Figures")]
    for stale in set(store.root.glob("figures/*_figure.svg")) - drawn:
        stale.unlink(missing_ok=True)
    methods = [
        describe_methods(
            r.entities,
            r["Settings"],
            r["Versions"],
            r["FeatureSets"],
            denoised=r["AlreadyDenoised"],
        )
        + " "
        + describe_group(r["Settings"], r["NumberOfPeople"])
        for r in overall
    ]
    write_citation(store, methods)
    write_page(
        path, "Encoding models of the group", fingerprint, sections, left_out, [*methods, REFERENCE]
    )
    return path


def _section(record: Record, store: Store, drawn: set[Path]) -> Section:
    from bids_encoding.report.figures import FIGURES
    from bids_encoding.report.figures.parts import STYLE, Results

    results, entities = Results(record, store), record.entities
    stories = record["Stories"]
    section = Section(
        f"{stories[0] if len(stories) == 1 else 'All stories'}, {entities['model']}",
        {
            "People": record["NumberOfPeople"],
            "Runs": len(record["Runs"]),
            "Stories": ", ".join(stories),
            "Parcels": join_entities(pick(entities, SPACE_ENTITIES)),
            "Estimator": record["Settings"]["estimator"],
        },
        record["Notes"],
    )
    with mpl.rc_context(STYLE):
        for figure in (figure for draw in FIGURES for figure in draw(results)):
            buffer = io.BytesIO()
            figure.figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
            path = store.path({**entities, "desc": figure.name}, "figure", ".svg")
            files.write_bytes(path, buffer.getvalue())
            drawn.add(path)
            section.pictures.append(
                Picture(figure.title, figure.caption, data_uri(buffer.getvalue(), "svg+xml"))
            )
    section.tables = {
        title: results.table(*kind) for title, kind in TABLES.items() if results.has(*kind)
    }
    return section
