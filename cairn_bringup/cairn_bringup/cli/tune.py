"""`cairn tune`."""

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from cairn_bringup.cli.arguments import Commands, add_calibration, add_settings, command
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    parser = command(commands, "tune", "time each stage on this board, and write settings that fit it", _tune)
    add = parser.add_argument
    add(
        "input",
        nargs="?",
        type=typed_path,
        metavar="INPUT",
        help="a flight of your rig's; default: a simulated one",
    )
    add("--out", type=typed_path, default=Path("tuned.yaml"), metavar="FILE", help="default: tuned.yaml")
    add("--cores", type=_cores, metavar="N", help="how many Cairn may use; default: all")
    add_calibration(parser)
    add_settings(parser)


def _cores(text: str) -> float:
    with suppress(ValueError):
        if 0.01 <= float(text) <= 1024:
            return float(text)
    raise ArgumentTypeError("give a number from 0.01 to 1024, like 2.5")


def _tune(given: Namespace) -> None:
    from cairn_bringup.tuning.command import tune_board

    tune_board(given)
