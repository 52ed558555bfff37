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


def add_recording(parser: argparse.ArgumentParser, otherwise: str) -> None:
    parser.add_argument(
        "input", nargs="?", type=typed_path, metavar="INPUT", help=f"a recording; default: {otherwise}"
    )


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


def number(
    low: float, high: float, example: str, kind: type = float, unit: str = ""
) -> Callable[[str], float]:
    """An argument's type. The unit may follow the number, as it does on a data sheet."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := kind(text.removesuffix(unit))) <= high:
                return value
        wanted = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(
            f"{text!r} is no {wanted} from {low:g} to {high:g}; write it like {example}"
        )

    return parse


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})[xX]([0-9]{1,5})", text.strip())
    if not match or not all(16 <= int(side) <= _MAX_PICTURE_PX for side in match.groups()):
        raise argparse.ArgumentTypeError(f"write it like 1280x720, each side from 16 to {_MAX_PICTURE_PX}")
    return int(match[1]), int(match[2])
