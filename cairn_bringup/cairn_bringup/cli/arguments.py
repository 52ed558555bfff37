"""What the subcommands' arguments have in common."""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cairn_core.files import typed_path

Commands = Any  # argparse keeps the type of its subparsers private
FINISH_IT = "If a scan.db was begun, `cairn finish DIR` finishes it."

_MAX_PICTURE_PX = 8192
_FARTHEST_M = 1e7


def command(
    commands: Commands,
    name: str,
    does: str,
    run: Callable[[argparse.Namespace], int | None],
    if_interrupted: str = "",
) -> argparse.ArgumentParser:
    """`run` returns the exit code, or None for 0."""
    parser = commands.add_parser(name, help=does, description=does)
    parser.set_defaults(run=run, if_interrupted=if_interrupted)
    return parser


def add_scan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=typed_path, metavar="DIR", help="a run's folder")


def add_calibration(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--calibration", type=typed_path, action="append", default=[], metavar="FILE", help="may be repeated"
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--config",
        action="append",
        default=[],
        metavar="FILE",
        help="settings as YAML, or a profile such as mavros; several with commas, later ones winning",
    )
    add("--set", action="append", default=[], metavar="stage.name=value", help="one setting; may be repeated")


def metres(text: str) -> float:
    with suppress(ValueError):
        if abs(float(text)) <= _FARTHEST_M:
            return float(text)
    raise argparse.ArgumentTypeError("give three numbers of metres with spaces between, like -3 2.5 10")


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})[xX]([0-9]{1,5})", text.strip())
    if not match or not all(16 <= int(side) <= _MAX_PICTURE_PX for side in match.groups()):
        raise argparse.ArgumentTypeError(f"write it like 1280x720, each side from 16 to {_MAX_PICTURE_PX}")
    return int(match[1]), int(match[2])
