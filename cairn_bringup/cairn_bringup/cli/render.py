"""`cairn render`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import Commands, add_scan, command, number, size
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    parser = command(commands, "render", "draw a scan", _render)
    add, place = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add_scan(parser)
    metres = number(-1e7, 1e7, "-3 2.5 10")
    add("--out", type=typed_path, required=True, metavar="FILE.png")
    add("--backend", choices=["vulkan", "cpu"], default="cpu", help="default: cpu")
    add("--size", type=size, metavar="WxH", help="in pixels")
    add("--show", choices=["colour", "depth", "normals", "confidence"], default="colour")
    place("--keyframe", type=int, metavar="N", help="from that keyframe, not from the front")
    place("--eye", type=metres, nargs=3, metavar=("X", "Y", "Z"), help="from that point of the map")
    add("--at", type=metres, nargs=3, metavar=("X", "Y", "Z"), help="where --eye looks; default: the middle")
    add("--over-photo", action="store_true", help="lay the map over the keyframe's photo")


def _render(given: Namespace) -> None:
    from cairn_bringup.render_command import render_scan

    render_scan(given)
