"""The reference page of the options. `make docs` writes it, and a test keeps it current."""

from itertools import groupby
from typing import Any, get_origin

from bids_encoding.parser import describe
from bids_encoding.settings import OPTIONS, choices, flag

INTRODUCTION = """# Options

    bids-encoding BIDS_DIR OUTPUT_DIR {participant,group} [options]

`subject` and `dataset` also name the levels. Options may be spelled with underscores. In a
`--config-file` and in Python they have the same names: `null_shifts = 32`, `features = ["syntax"]`.
The group level reads the method's settings from the outputs, so they need not be repeated.
"""


def reference_page() -> str:
    """Return `docs/options.md`."""
    extras: dict[str, Any] = {name: field.json_schema_extra for name, field in OPTIONS.items()}
    lines = [INTRODUCTION]
    for section, names in groupby(OPTIONS, lambda name: extras[name]["section"]):
        lines += [f"## {section}\n", "| Option | Meaning |", "| --- | --- |"]
        for name in names:
            value = "|".join(choices(name)) or extras[name]["metavar"]
            value += " ..." * (get_origin(OPTIONS[name].annotation) is tuple)
            usage = f"{extras[name]['short']}, {flag(name)} {value}".strip(", ").replace("|", "\\|")
            lines.append(f"| `{usage}` | {describe(name)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page(), end="")
