"""`cairn launch`."""

from argparse import Namespace

from cairn_bringup.cli.arguments import FINISH_IT, Commands, command


def register(commands: Commands) -> None:
    launch = command(
        commands, "launch", "start a launch file where `ros2 launch` is not installed", _launch, FINISH_IT
    )
    launch.add_argument("name", metavar="NAME", help="drone, rgbd, replay, record, pi5, laptop or page")
    launch.add_argument(
        "arguments",
        nargs="*",
        default=[],  # or argparse calls them required
        metavar="arg:=value",
        help="out, image, imu, calibration, model, rviz; for replay also bag and rate. See docs/ros.md",
    )


def _launch(given: Namespace) -> int:
    from cairn_bringup.launcher import launch

    return launch(given.name, given.arguments)
