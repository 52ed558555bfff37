"""The `cairn` command's arguments. All that is heavy is imported late, so that help is instant."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

from cairn_core.errors import CairnError
from cairn_core.files import typed_path
from cairn_core.interrupts import never_swallowed

_MAX_PICTURE_PX = 8192
_FARTHEST_M = 1e7
_AFTER_INTERRUPTION = {
    "model": "",
    "render": "",
    "refine": " The scan is unharmed; `cairn refine DIR` starts again.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    # The matrices are small: BLAS's threads would only spin, and make results depend on the core count.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        with never_swallowed():
            return _run(given)
    except CairnError as error:
        print(f"cairn: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        advice = _AFTER_INTERRUPTION.get(
            given.command, " If a scan.db was begun, `cairn finish DIR` finishes it."
        )
        print(f"\ncairn: Interrupted.{advice}", file=sys.stderr)
        return 130


def _run(given: argparse.Namespace) -> int:
    if given.command == "launch":
        from cairn_bringup.launcher import launch

        return launch(given.name, given.arguments)
    if given.command == "demo":
        from cairn_bringup.demo import prepare_demo

        return _run(_parser().parse_args(prepare_demo(given.out, given.live, given.overwrite)))
    if given.command == "render":
        from cairn_bringup.render_command import render_scan

        render_scan(given)
        return 0
    if given.command == "model":
        from cairn_bringup.model_command import prepare_model

        prepare_model(given)
        return 0
    if given.command == "refine":
        from cairn_bringup.refining import refine_scan

        refine_scan(given.folder)
        return 0

    from cairn_bringup import commands

    if given.command == "finish":
        commands.finish_scan(given)
    else:
        commands.map_recording(given)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cairn",
        description="Metric surfel maps of buildings, from a drone's camera and IMU.",
        epilog="Exit codes: 0 done; 2 the input cannot be used; 3 it was fine, but nothing could be mapped.",
    )
    parser.add_argument("--version", action="version", version=f"cairn {version('cairn')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=does, description=does)

    demo = command("demo", "simulate a short facade flight and map it")
    demo.add_argument("--out", type=typed_path, metavar="DIR", help="default: a new folder, cairn-demo")
    demo.add_argument("--live", action="store_true", help="fly it through the ROS 2 nodes")
    demo.add_argument("--overwrite", action="store_true", help="replace the scan that DIR holds")

    _add_recording_arguments(command("map", "map a recording"), surface=True)
    _add_recording_arguments(command("track", "track a recording, without mapping it"), surface=False)

    command("finish", "finish a scan, however its flight ended").add_argument(
        "folder", type=typed_path, metavar="DIR"
    )

    command("refine", "fit a scan's map to its photographs, and rewrite its files").add_argument(
        "folder", type=typed_path, metavar="DIR"
    )

    _add_render_arguments(command("render", "draw a scan"))

    _add_model_arguments(command("model", "fetch, size and quantise the depth network, ahead of a flight"))

    launch = command("launch", "start a launch file where `ros2 launch` is not installed")
    launch.add_argument("name", metavar="NAME", help="drone, rgbd or replay")
    launch.add_argument(
        "arguments",
        nargs="*",
        metavar="arg:=value",
        help="out, image, imu, calibration, model, rviz; for replay also bag and rate. See docs/ros.md",
    )
    return parser


def _add_recording_arguments(parser: argparse.ArgumentParser, surface: bool) -> None:
    add = parser.add_argument
    add(
        "input",
        type=typed_path,
        metavar="INPUT",
        help="a ROS 2 or ROS 1 bag, an EuRoC folder or a TUM folder",
    )
    add("--out", type=typed_path, required=True, metavar="DIR", help="the run's folder")
    add("--calibration", type=typed_path, action="append", default=[], metavar="FILE", help="may be repeated")
    add("--poses", type=typed_path, metavar="FILE.tum", help="the body's; the camera's where there is no IMU")
    add("--config", type=typed_path, metavar="FILE", help="settings, as YAML")
    add("--set", action="append", default=[], metavar="stage.name=value", help="one setting; may be repeated")
    add("--overwrite", action="store_true", help="replace the scan that DIR holds")
    parser.set_defaults(surface=surface)


def _add_render_arguments(parser: argparse.ArgumentParser) -> None:
    add, place = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("folder", type=typed_path, metavar="DIR")
    add("--out", type=typed_path, required=True, metavar="FILE.png")
    add("--backend", choices=["vulkan", "cpu"], default="cpu", help="default: cpu")
    add("--size", type=_size, metavar="WxH", help="in pixels")
    add("--show", choices=["colour", "depth", "normals", "confidence"], default="colour")
    place("--keyframe", type=int, metavar="N", help="from that keyframe, not from the front")
    place("--eye", type=_metres, nargs=3, metavar=("X", "Y", "Z"), help="from that point of the map")
    add("--at", type=_metres, nargs=3, metavar=("X", "Y", "Z"), help="where --eye looks; default: the middle")
    add("--over-photo", action="store_true", help="lay the map over the keyframe's photo")


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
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
    add(
        "--calibration", type=typed_path, action="append", default=[], metavar="FILE", help="that recording's"
    )
    add("--patches", type=_patches, metavar="N", help="the input's area, in squares of 14 px; default: 324")
    add("--kind", choices=["relative", "metric"], help="what it gives, if it is taken for the other")
    add("--keep", action="store_true", help="do nothing if it has been prepared before")


def _patches(text: str) -> int:
    if not re.fullmatch("[0-9]{2,4}", text) or not 16 <= int(text) <= 4096:
        raise argparse.ArgumentTypeError("give a whole number from 16 to 4096")
    return int(text)


def _metres(text: str) -> float:
    with suppress(ValueError):
        if abs(float(text)) <= _FARTHEST_M:
            return float(text)
    raise argparse.ArgumentTypeError("give three numbers of metres with spaces between, like -3 2.5 10")


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})[xX]([0-9]{1,5})", text.strip())
    if not match or not all(16 <= int(side) <= _MAX_PICTURE_PX for side in match.groups()):
        raise argparse.ArgumentTypeError(f"write it like 1280x720, each side from 16 to {_MAX_PICTURE_PX}")
    return int(match[1]), int(match[2])
