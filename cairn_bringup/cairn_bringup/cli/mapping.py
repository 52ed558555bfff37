"""`cairn demo`, `map`, `track`, `finish` and `refine`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import FINISH_IT, Commands, add_calibration, add_scan, add_settings, command
from cairn_core.files import typed_path


def register(commands: Commands) -> None:
    add = command(
        commands, "demo", "simulate a short facade flight and map it", _demo, FINISH_IT
    ).add_argument
    add("--out", type=typed_path, metavar="DIR", help="default: a new folder, cairn-demo")
    add("--live", action="store_true", help="fly it through the ROS 2 nodes")
    add("--overwrite", action="store_true", help="replace the scan that DIR holds")

    for name, does in (("map", "map a recording"), ("track", "track a recording, without mapping it")):
        parser = command(commands, name, does, _map, FINISH_IT)
        parser.set_defaults(surface=name == "map")
        add = parser.add_argument
        add(
            "input",
            type=typed_path,
            metavar="INPUT",
            help="a ROS 2 or ROS 1 bag, an EuRoC folder or a TUM folder",
        )
        add("--out", type=typed_path, required=True, metavar="DIR", help="the run's folder")
        add_calibration(parser)
        add(
            "--poses",
            type=typed_path,
            metavar="FILE.tum",
            help="the body's; the camera's where there is no IMU",
        )
        add_settings(parser)
        add = parser.add_mutually_exclusive_group().add_argument
        add("--resume", action="store_true", help="go on with the scan that DIR holds: a second battery")
        add("--overwrite", action="store_true", help="replace the scan that DIR holds")

    add_scan(command(commands, "finish", "finish a scan, however its flight ended", _finish, FINISH_IT))

    does = "fit a scan's map to its photographs, and rewrite its files"
    add_scan(
        command(commands, "refine", does, _refine, "The scan is unharmed; `cairn refine DIR` starts again.")
    )


def _demo(given: Namespace) -> int:
    from cairn_bringup.cli import main
    from cairn_bringup.demo import prepare_demo

    return main(prepare_demo(given.out, given.live, given.overwrite))


def _map(given: Namespace) -> None:
    from cairn_bringup.commands import map_recording

    map_recording(given)


def _finish(given: Namespace) -> None:
    from cairn_bringup.commands import finish_scan

    finish_scan(given)


def _refine(given: Namespace) -> None:
    from cairn_bringup.refining import refine_scan

    refine_scan(given.folder)
