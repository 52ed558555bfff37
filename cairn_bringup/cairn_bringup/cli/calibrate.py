"""`cairn calibrate`."""

from argparse import Namespace
from pathlib import Path

from cairn_bringup.cli.arguments import Commands, add_recording, add_settings, command
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    does = "find a rig's lens, mount and timing, from a minute of waving it before a printed board"
    parser = command(commands, "calibrate", does, _calibrate)
    add = parser.add_argument
    add_recording(parser, "the live rig")
    add(
        "--out",
        type=typed_path,
        default=Path("calibration.yaml"),
        metavar="FILE",
        help="default: %(default)s",
    )
    add("--ruler", metavar="MM", help="the printed ruler's length; default: the accelerometer measures it")
    add("--print", type=typed_path, metavar="FILE.pdf", help="write the board, and do nothing else")
    add("--paper", default="A4", help="for --print: A4 (the default), Letter, A3, Tabloid, A2 or A1")
    add_settings(parser)
    add("--overwrite", action="store_true", help="replace the file if it exists")


def _calibrate(given: Namespace) -> None:
    from cairn_bringup.calibrating.command import calibrate, print_board

    (print_board if given.print else calibrate)(given)
