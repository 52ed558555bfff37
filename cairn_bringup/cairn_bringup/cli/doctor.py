"""`cairn doctor`."""

import argparse
from contextlib import suppress
from pathlib import Path

from cairn_bringup.cli.arguments import Commands, add_calibration, add_settings, command
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    parser = command(commands, "doctor", "check a rig before take-off, or a recording", _doctor)
    add = parser.add_argument
    add("input", nargs="?", type=typed_path, metavar="INPUT", help="a recording; default: the live rig")
    add("--out", type=typed_path, default=Path("cairn-scan"), metavar="DIR", help="where the scan will go")
    add_calibration(parser)
    add_settings(parser)
    add("--seconds", type=_seconds, default=10.0, metavar="N", help="how long to listen; default: 10")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 1 <= float(text) <= 120:
            return float(text)
    raise argparse.ArgumentTypeError("give a number from 1 to 120")


def _doctor(given: argparse.Namespace) -> None:
    from cairn_bringup.doctor.command import examine

    examine(given)
