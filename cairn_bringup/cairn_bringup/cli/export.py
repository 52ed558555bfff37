"""`cairn export` and `cairn projector`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import Commands, add_scan, command, number, size
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    does = "write a scan's mesh, elevations, points and report for other programs"
    parser = command(commands, "export", does, _export, "No file is half written; run it again.")
    add_scan(parser)
    add = parser.add_argument
    add("--out", type=typed_path, required=True, metavar="DIR", help="may hold an earlier export")
    add("--max-vertices", type=int, metavar="N", help="of the mesh; default: 150000")
    add("--mm-per-px", type=number(0.01, 1e4, "10"), metavar="MM", help="default: about the photos' own")
    add(
        "--tape",
        nargs=7,
        action="append",
        default=[],
        metavar=("X", "Y", "Z", "X", "Y", "Z", "LENGTH"),
        help="two points of surfels.ply and the metres taped between them; the first sets the scale, and "
        "further ones and those from `cairn view` check it",
    )
    add("--overwrite", action="store_true", help="replace the export of another scan")

    does = "solve a projector from picked points, and draw what it must show"
    add = command(commands, "projector", does, _projector, "Saved projectors are unharmed.").add_argument
    add("folder", type=typed_path, metavar="DIR", help="an export's folder")
    add("name", metavar="NAME", help="the projector's; without --points, one that is saved")
    add(
        "--points",
        type=typed_path,
        metavar="FILE.csv",
        help="six or more rows under the header name,elevation_x,elevation_y,projector_x,projector_y; "
        "or with blender_, obj_ or map_ x, y and z for the point",
    )
    add("--size", type=size, metavar="WxH", help="the projector's pixels; default: as saved")
    add(
        "--throw",
        type=number(0.1, 30, "1.5", unit=":1"),
        metavar="RATIO",
        help="distance over the picture's width, if known to 1 %%",
    )
    add(
        "--shift",
        type=number(-150, 150, "0 50", unit="%"),
        nargs=2,
        metavar=("RIGHT", "UP"),
        help="the lens shift, if known: in percent of the picture's width and height",
    )
    add(
        "--artwork",
        type=typed_path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="painted on the elevation; one for each wall, or one for the mesh's canvas",
    )
    add(
        "--out",
        type=typed_path,
        metavar="FILE.png",
        help="for the artwork's picture; default: beside the projector",
    )


def _export(given: Namespace) -> None:
    from cairn_bringup.export_command import export_scan

    export_scan(given)


def _projector(given: Namespace) -> None:
    from cairn_bringup.projector_command import run_projector

    run_projector(given)
