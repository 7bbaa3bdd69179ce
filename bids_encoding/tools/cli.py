"""The subcommands of `bids-encoding-tools`. Each imports what it needs only when it runs."""

import argparse
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from bids_encoding import __version__
from bids_encoding.cli import run_command
from bids_encoding.parser import Parser
from bids_encoding.settings import OPTIONS

logger = logging.getLogger(__name__)

FETCHABLE = ("model", "spacy", "atlas")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit code."""
    parser = Parser(prog="bids-encoding-tools", description="Tools around bids-encoding.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser(
        "demo", help="Simulate a study, run both levels and print the report's path."
    )
    demo.add_argument("folder", nargs="?", type=Path, default=Path("demo"), help="Default: demo.")
    demo.set_defaults(run=_demo)

    fetch = commands.add_parser("fetch", help="Download what a job without a network will need.")
    fetch.add_argument("--only", nargs="+", choices=FETCHABLE, default=FETCHABLE)
    fetch.add_argument(
        "--language-model", default=OPTIONS["language_model"].default, help="Goes into HF_HOME."
    )
    fetch.add_argument("--model-revision")
    fetch.add_argument(
        "--spacy-pipeline",
        default=OPTIONS["spacy_pipeline"].default,
        help="Goes into this environment.",
    )
    fetch.add_argument(
        "--atlas", nargs="+", default=["Schaefer1000x17"], help="Goes into TEMPLATEFLOW_HOME."
    )
    fetch.set_defaults(run=_fetch)

    commands.add_parser("descriptor", help="Print a Boutiques descriptor.").set_defaults(
        run=_descriptor
    )
    options = parser.parse_args(arguments)
    return run_command(lambda: options.run(options))


def _demo(options: argparse.Namespace) -> None:
    os.environ.setdefault("MPLCONFIGDIR", str(options.folder.absolute() / "matplotlib"))
    from bids_encoding.tools.demo import run_demo

    print(run_demo(options.folder).absolute())


def _fetch(options: argparse.Namespace) -> None:
    from bids_encoding.features.model_source import find_model
    from bids_encoding.tools.fetch import fetch_atlases, fetch_pipeline

    if "model" in options.only:
        logger.info(
            "The model is in %s", find_model(options.language_model, options.model_revision).folder
        )
    if "spacy" in options.only:
        logger.info("%s is installed", fetch_pipeline(options.spacy_pipeline))
    if "atlas" in options.only:
        fetch_atlases(options.atlas)


def _descriptor(_: argparse.Namespace) -> None:
    from bids_encoding.tools.descriptor import descriptor

    print(json.dumps(descriptor(), indent=2))
