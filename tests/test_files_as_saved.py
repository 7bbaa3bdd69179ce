"""Files as people and spreadsheets save them, and seeded fuzzing of our readers."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bids_encoding.brain.confounds import MOTION, read_confounds
from bids_encoding.brain.label_files import _read_label_table
from bids_encoding.brain.parcel_tables import open_parcel_table, read_parcel_table
from bids_encoding.config import load_settings
from bids_encoding.dataset.events import read_events
from bids_encoding.dataset.exclusions import read_exclusions
from bids_encoding.dataset.formats import read_transcript
from bids_encoding.errors import DataError, EncodingError
from tests.test_transcripts import write_every_format


def confounds(path):
    found = read_confounds(path, "paper", None, path.parent)
    return found.values.tolist(), found.displacement[1:].tolist()


def parcels(path):
    found = read_parcel_table(open_parcel_table(path))
    return [name.lower() for name in found.names], found.values.tolist()


def config(path):
    return load_settings({"bids_dir": "in", "output_dir": "out", "config_file": path})


NUMBERS = np.random.default_rng(0).normal(size=(40, 9)).round(3).astype(str).tolist()
NUMBERS[0][-1] = "n/a"
COLUMNS = [*MOTION, "c_comp_cor_00", "w_comp_cor_00", "framewise_displacement"]
WORDS = [["Once", "0.5", "0.9"], ["null", "1.0", "1.25"], ["NA", "1.5", "2.125"]]
TABLES = {
    "words": ([["word", "onset", "offset"], *WORDS], lambda p: read_transcript(p).digest),
    "gentle": ([[w, w.lower(), a, b] for w, a, b in WORDS], lambda p: read_transcript(p).digest),
    "events": (
        [["onset", "duration", "stim_file"], ["0", "1.5", "n/a"], ["4.5", "90.5", "tale.wav"]],
        lambda path: read_events(path, {}),
    ),
    "confounds": ([COLUMNS, *NUMBERS], confounds),
    "parcels": ([["left", "right", "mid"], *(row[:3] for row in NUMBERS)], parcels),
    "labels": ([["index", "name"], ["1", "Left A1"], ["5", "NA"]], _read_label_table),
}


def joined(rows, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def upper_header(rows):
    return rows if rows[0][0] == "Once" else [[name.upper() for name in rows[0]], *rows[1:]]


FORMS = {
    "commas": lambda rows: joined(rows, ","),
    "commas and spaces": lambda rows: joined(rows, ", "),
    "decimal commas": lambda rows: joined(rows, ";").replace(".", ",").replace(",wav", ".wav"),
    "Windows": lambda rows: "\N{BYTE ORDER MARK}" + joined(rows, end="\r\n"),
    "old Mac": lambda rows: joined(rows, end="\r"),
    "UTF-16": lambda rows: joined(rows).encode("utf-16"),
    "quoted": lambda rows: joined([[f'"{cell}"' for cell in row] for row in rows], ","),
    "upper case": lambda rows: joined(upper_header(rows)),
    "blank lines": lambda rows: "\n" + joined(rows, end="\n\n"),
    "empty cells below": lambda rows: joined([*rows, [""] * len(rows[0])], ","),
    "trailing separator": lambda rows: joined(rows, ";", ";\n"),
    "Excel's hint": lambda rows: "sep=;\n" + joined(rows, ";"),
    "title": lambda rows: "Pilot study 2024\n\n" + joined(rows),
    "padded title": lambda rows: joined([["Pilot study"] + [""] * (len(rows[0]) - 1), *rows], ","),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_as_saved_reads_like_a_clean_one(kind, form, tmp_path):
    (rows, read), path = TABLES[kind], tmp_path / "table.tsv"
    path.write_text(joined(rows))
    expected, saved = read(path), FORMS[form](rows)
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert read(path) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\tb\n1\t2\n\t\n3\t4\n", "empty row may be a gap or a missing volume"),
        ("a;b\n1.234,5;2\n3,5;4\n", "line 2.*one decimal mark"),
        ("a\tb\n1\t2\n3\n", "cut short"),
        ("0.5\t0.25\n1.5\t2.5\n", "no header"),
        ("a\ta\n1\t2\n", "several columns named a"),
        ("a\tb\n1\t2\nn/a\t3\n4\t5\n", "some volumes but not all"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(text, cause, tmp_path):
    (path := tmp_path / "table.tsv").write_text(text)
    with pytest.raises(DataError, match=cause):
        parcels(path)


@pytest.mark.parametrize("row", ["Total,,1.5,2.1", "```", '"one\ntwo",one,2,3'])
def test_a_row_that_gentle_did_not_write_is_no_word(row, tmp_path):
    (path := tmp_path / "align.csv").write_text(f"a,a,0.5,0.9\nb,b,1,1.2\nc,c,1.2,1.4\n{row}\n")
    with pytest.raises(DataError, match="line 4"):
        read_transcript(path)


def test_a_column_without_a_name_may_come_last(tmp_path):
    (path := tmp_path / "words.csv").write_text("word,onset,offset,\na,0.5,0.9,1\nb,1,1.2,2\n")
    assert read_transcript(path).words == ("a", "b")


def test_a_config_file_as_saved(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes('\ufeff# Mine\r\n\r\nNull-Shifts = 32\r\nfeatures = "syntax"\r\n'.encode())
    assert (config(path).null_shifts, config(path).features) == (32, ("syntax",))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    found = [(p.name, p.read_bytes(), read_transcript) for p in write_every_format(folder)]
    found += [("table.tsv", joined(rows).encode(), read) for rows, read in TABLES.values()]
    found += [
        ("config.toml", b'folds = 3\ndelays = [1.5, 3]\nfeatures = ["syntax"]\n', config),
        ("exclude.json", json.dumps({"a": {"sub-1": ["sub-1_task-a"]}}).encode(), read_exclusions),
    ]
    return folder, found


PIECES = [
    b"",
    b"\0",
    b"\xff",
    b'"',
    b",",
    b"\t",
    b"\n",
    b"-",
    b"1e999",
    b"nan",
    b"null",
    b"[",
    b"{}",
]
EDITS = st.tuples(
    st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)
)


@settings(max_examples=1500, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 15), st.lists(EDITS, min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused_by_name(samples, number, edits):
    folder, found = samples
    name, content, read = found[number]
    for place, length, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + length :]
    (path := folder / name).write_bytes(content)
    message = str(path)
    try:
        read(path)
    except EncodingError as error:
        message = str(error)
    assert str(path.with_suffix("")) in message
