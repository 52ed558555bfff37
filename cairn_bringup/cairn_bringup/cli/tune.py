"""`cairn tune`."""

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
    parser = command(commands, "tune", "time each stage on this board, and write settings that fit it", _tune)
    add = parser.add_argument
    add_recording(parser, "a simulated flight")
    add("--out", type=typed_path, default=Path("tuned.yaml"), metavar="FILE", help="default: tuned.yaml")
    add("--cores", type=number(0.01, 1024, "2.5"), metavar="N", help="how many Cairn may use; default: all")
    add_calibration(parser)
    add_settings(parser)


def _tune(given: Namespace) -> None:
    from cairn_bringup.tuning.command import tune_board

    tune_board(given)
