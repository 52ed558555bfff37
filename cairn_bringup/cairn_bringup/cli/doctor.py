"""`cairn doctor`."""

from argparse import Namespace
from pathlib import Path

from cairn_bringup.cli.arguments import (
    Commands,
    add_calibration,
    add_recording,
    add_settings,
    command,
    number,
)
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    parser = command(commands, "doctor", "check a rig before take-off, or a recording", _doctor)
    add = parser.add_argument
    add_recording(parser, "the live rig")
    add("--out", type=typed_path, default=Path("cairn-scan"), metavar="DIR", help="where the scan will go")
    add_calibration(parser)
    add_settings(parser)
    add(
        "--seconds",
        type=number(1, 120, "20"),
        default=10.0,
        metavar="N",
        help="how long to listen; default: 10",
    )


def _doctor(given: Namespace) -> None:
    from cairn_bringup.doctor.command import examine

    examine(given)
