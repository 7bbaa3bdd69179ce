"""The group level. It needs only the output folder."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bids_encoding import __version__
from bids_encoding.derivatives import files
from bids_encoding.derivatives.description import check_output_folder, describe_dataset, source_uri
from bids_encoding.derivatives.fitted import Fitted
from bids_encoding.derivatives.store import Output, Record, Store
from bids_encoding.errors import DataError, MissingInputError, OutputError
from bids_encoding.fingerprints import digest, file_digest
from bids_encoding.machine import Machine
from bids_encoding.names import join_entities
from bids_encoding.reading.text import require_file
from bids_encoding.settings import ANALYSES, Settings
from bids_encoding.workflows.parcels import Parcels
from bids_encoding.workflows.reliability import measure_reliability
from bids_encoding.workflows.resources import available_threads
from bids_encoding.workflows.sample import Sample, UnsupportedError
from bids_encoding.workflows.study import Study, load_studies
from bids_encoding.workflows.summaries import SUMMARIES

logger = logging.getLogger(__name__)


def group_level(settings: Settings) -> None:
    """Summarise each story, and all stories together, and write the report."""
    store, machine = Store(settings.output_dir), Machine(available_threads(settings))
    if not store.root.is_dir():
        raise MissingInputError(f"{store.root} is not a folder. Run the participant level first.")
    check_output_folder(store.root)
    if not settings.reports_only:
        studies = _with_company(load_studies(store, settings))
        if settings.dry_run:
            for study in studies:
                print(
                    f"{join_entities(study.entities)}: {len(study.fitted)} runs of "
                    f"{len({one.person for one in study.fitted})} people"
                )
            return
        describe_dataset(store.root, {})
        for study in studies:
            _summarise_study(study, store, settings, machine)
        for folder in ("group", "figures"):
            files.sweep(store.root / folder)
    # Importing matplotlib creates its folder, which a refused job must not do.
    from bids_encoding.report.group import write_group_report

    logger.info("The report is %s", write_group_report(store, redraw=settings.reports_only))


def _with_company(studies: list[Study]) -> list[Study]:
    """Return the studies in which two people heard one story."""
    usable = [
        study
        for study in studies
        if any(len({one.person for one in fitted}) > 1 for fitted in _by_story(study).values())
    ]
    for study in studies:
        if study not in usable:
            cause = (
                f"{join_entities(study.entities)}: no story was heard by more than one selected "
                "subject, and ISC needs at least two. Run the participant level for more."
            )
            if not usable:
                raise DataError(cause)
            logger.warning("%s", cause)
    return usable


def _by_story(study: Study) -> dict[str, list[Fitted]]:
    stories = sorted({one.story for one in study.fitted})
    return {story: [one for one in study.fitted if one.story == story] for story in stories}


def _summarise_study(study: Study, store: Store, settings: Settings, machine: Machine) -> None:
    provenance = _provenance(study, store, settings)
    earlier = [
        record for record in store.group_records() if record["Study"] == dict(study.entities)
    ]
    if (
        any(record["Regions"] != provenance["Regions"] for record in earlier)
        and not settings.overwrite
    ):
        raise OutputError(
            f"{earlier[0].path} was made with other settings: another --rois. Use a copy "
            "of the output folder, or replace the group's results with --overwrite."
        )
    by_story = _by_story(study)
    fresh = [r for r in earlier if r["Fingerprint"] == provenance["Fingerprint"] and r.is_whole]
    if len(fresh) == len(by_story) + 1:
        logger.info("%s is up to date", join_entities(study.entities))
        return

    parcels = Parcels(study, store, settings.rois)
    reliability = {
        story: measure_reliability(fitted, parcels.arrange, study.settings["folds"], store, machine)
        for story, fitted in by_story.items()
        if len({one.person for one in fitted}) > 1
    }
    written, outputs, sample = set(), [], None
    for story, fitted in [*by_story.items(), (None, list(study.fitted))]:
        entities = dict(study.entities)
        if story:
            tasks = {one.entities["task"] for one in fitted}
            entities |= {"stim": story} | ({"task": tasks.pop()} if len(tasks) == 1 else {})
        if sample is None or list(sample.fitted) != fitted:
            sample = Sample(study, fitted, parcels, reliability, settings, machine)
            logger.info("Summarising %s, n = %d", story or "all stories", len(sample.runs_of))
            outputs = _summarise(sample, provenance["Analyses"])
        written.add(_save(sample, entities, outputs, provenance).path)
    for record in earlier:
        if record.path not in written:
            record.delete()


def _provenance(study: Study, store: Store, settings: Settings) -> dict[str, Any]:
    if settings.rois:
        require_file(settings.rois)
    records = [record for one in study.fitted for record in (one.series, *one.steps.values())]
    provenance = {
        "Study": dict(study.entities),
        "Settings": dict(study.settings),
        "Versions": dict(study.versions),
        "Regions": {settings.rois.name: file_digest(settings.rois)} if settings.rois else None,
        "Analyses": list(settings.analyses) if "analyses" in settings.model_fields_set else None,
        "AlreadyDenoised": all(one.series["AlreadyDenoised"] for one in study.fitted),
    }
    geometry = sorted(path.name for path in store.root.glob("features/*_geometry.npz"))
    fingerprints = [record["Fingerprint"] for record in records]
    return provenance | {"Fingerprint": digest(__version__, provenance, fingerprints, geometry)}


def _summarise(sample: Sample, analyses: Sequence[str] | None) -> list[Output]:
    """Run the summaries that the results support. One that was asked for says why it cannot run."""
    outputs: list[Output] = []
    for name, (summarise, is_available) in SUMMARIES.items():
        asked = analyses is not None and name in analyses
        if asked or (is_available(sample) and (analyses is None or name not in ANALYSES)):
            try:
                outputs.extend(summarise(sample))
            except UnsupportedError as reason:
                sample.notes.append(f"Tables of the {name} were skipped: {reason}.")
    for note in sample.notes:
        logger.warning("%s", note)
    return outputs


def _save(
    sample: Sample, entities: dict[str, str], outputs: list[Output], provenance: dict[str, Any]
) -> Record:
    store = sample.store
    root = {"": store.root.absolute()}
    return store.save(
        entities,
        outputs,
        provenance
        | {
            "Description": "What the group level summarised in the files that share this name.",
            "Sources": sorted({source_uri(one.series.path.parent, root) for one in sample.fitted}),
            "NumberOfPeople": len(sample.runs_of),
            "Runs": [one.run for one in sample.fitted],
            "Stories": sample.stories,
            "FeatureSets": [out.desc for out in outputs if out.metadata.get("FeatureSet")],
            "Notes": sample.notes,
            "SharedFiles": {"atlas": sample.parcels.atlas_file}
            if sample.parcels.atlas_file
            else {},
        },
        store.path(entities | {"desc": "sample"}, "summary", ".json"),
        _maps(sample, entities, outputs),
    )


def _maps(
    sample: Sample, entities: dict[str, str], outputs: list[Output]
) -> Iterator[tuple[Path, bytes]]:
    """Yield the statmaps' chosen columns as images, in the format of the input."""
    if (atlas := sample.parcels.atlas) is None:
        return
    for output in outputs:
        for column in output.maps:
            values = atlas.paint(pd.DataFrame(output.content)[column].to_numpy(float))
            for (hemisphere, extension), image in atlas.grid.encode(values).items():
                named = entities | {"desc": output.desc, "stat": column.replace("_", "")}
                yield (
                    sample.store.path(
                        named | ({"hemi": hemisphere} if hemisphere else {}), "statmap", extension
                    ),
                    image,
                )
