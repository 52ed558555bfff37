"""`cairn view`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import Commands, add_scan, command, number
from cairn_bringup.page import HOST, PORT


def register(commands: Commands) -> None:
    parser = command(commands, "view", "show a scan in a browser, and pick points and taped distances", _view)
    add_scan(parser)
    parser.add_argument("--host", default=HOST, help="0.0.0.0 lets other devices in, with a token")
    parser.add_argument(
        "--port",
        type=number(0, 65535, str(PORT), int),
        default=PORT,
        help=f"default: {PORT}, or the next that is free",
    )


def _view(given: Namespace) -> None:
    from cairn_bringup.page.finished import view

    view(given.folder, given.host, given.port)
