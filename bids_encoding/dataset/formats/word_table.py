"""Tables with a word in each row: Gentle's CSV, and any table with named columns."""

from dataclasses import replace
from pathlib import Path

from bids_encoding.dataset.transcript import Word, is_pause, require_within_limit
from bids_encoding.errors import DataError
from bids_encoding.reading.tables import NUMBER, Table, read_rows, with_header

WORD_COLUMNS = ("word", "words", "text", "token")
START_COLUMNS = ("onset", "start", "start_time", "word_onset", "xmin", "tmin", "begin")
END_COLUMNS = ("offset", "end", "end_time", "word_offset", "xmax", "tmax", "stop")


def read_word_table(path: Path) -> list[Word]:
    """Read a table with a header, or Gentle's four columns without one."""
    table = read_rows(path)
    require_within_limit(len(table.lines), path)
    headed = with_header(table, START_COLUMNS)
    if headed and headed.find(*WORD_COLUMNS) is not None and headed.header[0] != headed.header[1]:
        return [word for word in words_of_table(headed) if word]
    return _read_gentle(table)


def words_of_table(table: Table) -> list[Word | None]:
    """Return each row's word, or None for a pause or another kind of event."""
    starts = table.numbers(*START_COLUMNS)
    if table.find(*END_COLUMNS) is None and table.find("duration") is not None:
        ends = starts + table.numbers("duration")
    else:
        ends = table.numbers(*END_COLUMNS)
    return [
        None if is_pause(text) or text == "n/a" else Word(text, start, end)
        for text, start, end in zip(table.text(*WORD_COLUMNS), starts, ends, strict=True)
    ]


def _read_gentle(table: Table) -> list[Word]:
    named = replace(table, header=["word", "aligned", "start", "end"])
    timed = (i for i, (_, cells) in enumerate(named.rows) if NUMBER.fullmatch(cells[3]))
    first = next(timed, None) if len(table.header) >= 4 else None
    if first is None:
        raise DataError(
            f"{table.path} is neither Gentle's four columns nor a table with a header. Name its "
            "columns word, onset and offset, and give times in seconds."
        )
    # Above the first timed word, one word in a row is speech and a phrase is a title.
    titles = {number for number, cells in named.rows[:first] if " " in cells[0] or any(cells[1:])}
    titles |= {number for number, line in named.lines[:first] if named.separator not in line}
    named = replace(named, lines=[line for line in named.lines if line[0] not in titles])
    # Gentle writes every row's separators, and the aligned spelling of every word that it timed.
    bare = {number for number, line in named.lines if named.separator not in line}
    spelled = any(named.text("aligned"))
    for number, (word, aligned, _, end) in named.rows:
        if number in bare or (" " in word and not end) or (spelled and end and not aligned):
            raise DataError(
                f"{table.path}, line {number}: '{word[:40]}' is not a word of Gentle's. "
                "Delete the line if it was not spoken."
            )
    rows = zip(named.text("word"), named.numbers("start"), named.numbers("end"), strict=True)
    return [Word(*row) for row in rows]
