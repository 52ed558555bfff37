"""`cairn model`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import Commands, add_calibration, command, number
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    parser = command(
        commands, "model", "fetch, size and quantise the depth network, ahead of a flight", _model
    )
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        metavar="MODEL",
        help="a hub repository, ONNX file or folder; default: Cairn's own",
    )
    add(
        "--out",
        type=typed_path,
        metavar="FILE.onnx",
        help="default: the cache, where flights find it unasked",
    )
    add(
        "--pictures",
        type=typed_path,
        metavar="INPUT",
        help="a recording or pictures, to try and calibrate it on",
    )
    add_calibration(parser)
    add(
        "--patches",
        type=number(16, 4096, "324", int),
        metavar="N",
        help="the input's area, in squares of 14 px; default: 324",
    )
    add("--kind", choices=["relative", "metric"], help="what it gives, if it is taken for the other")
    add("--keep", action="store_true", help="do nothing if it has been prepared before")


def _model(given: Namespace) -> None:
    from cairn_bringup.model_command import prepare_model

    prepare_model(given)
