"""What a live flight loses when everything is killed, how long Ctrl-C takes, and how soon a node is back."""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry

from cairn_bringup import run_folder
from cairn_bringup.finishing import finish
from cairn_core import shared_memory
from cairn_core.decoding import stamp_ns
from cairn_core.errors import CairnError
from cairn_core.tum import read_poses
from common.launches import launched, pid_of, progress, session_members, until
from common.reference import add_reference
from common.tables import print_heading, print_row

_STAGES = ("render", "fusion", "depth", "tracking")


class Watcher:
    """Follows the flight as a viewer does."""

    def __init__(self) -> None:
        self._node = rclpy.create_node("watcher")
        self._node.create_subscription(Odometry, "/cairn/odometry", self._on_odometry, 100)
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_reports, 100)
        self.stamps_ns: list[int] = []
        self.reports: dict[str, str] = {}

    def listen(self) -> "Watcher":
        for _ in range(10):
            rclpy.spin_once(self._node, timeout_sec=0)
        return self

    @property
    def flown_s(self) -> float:
        return 1e-9 * (self.stamps_ns[-1] - self.stamps_ns[0]) if self.stamps_ns else -1.0

    def _on_odometry(self, message: Odometry) -> None:
        self.stamps_ns.append(stamp_ns(message.header.stamp))

    def _on_reports(self, message: DiagnosticArray) -> None:
        self.reports |= {status.name.removeprefix("/cairn/"): status.message for status in message.status}


@contextmanager
def flying(bag: Path, watcher: Watcher, seconds: float) -> Iterator[tuple[subprocess.Popen, Path]]:
    """A replay, once it has published poses for so long, and its scan's folder."""
    with tempfile.TemporaryDirectory() as folder:
        out, log = Path(folder, "scan"), Path(folder, "log")
        watcher.listen().stamps_ns.clear()
        with launched(["replay", f"bag:={bag}", f"out:={out}", "model:=none"], log) as process:
            until(lambda: watcher.listen().flown_s >= seconds, log)
            yield process, out
    shared_memory.sweep()


def lost_s(out: Path, watcher: Watcher) -> float:
    """From the end of the finished trajectory to the last pose that was published. NaN if there is none."""
    try:
        finish(out, surface=False)
    except CairnError:
        return np.nan
    last_ns = max(read_poses(path)[0][-1] for path in out.rglob(run_folder.TRAJECTORY))
    return max(1e-9 * (watcher.listen().stamps_ns[-1] - last_ns), 0.0)


def kill_all(bag: Path, watcher: Watcher, at_s: float) -> float:
    with flying(bag, watcher, at_s) as (process, out):
        os.killpg(process.pid, signal.SIGKILL)
        until(lambda: not session_members(process))
        return lost_s(out, watcher)


def interrupt(bag: Path, watcher: Watcher, at_s: float) -> tuple[float, float]:
    with flying(bag, watcher, at_s) as (process, out):
        began_s = time.monotonic()
        os.killpg(process.pid, signal.SIGINT)
        until(lambda: process.poll() is not None and not session_members(process))
        return time.monotonic() - began_s, lost_s(out, watcher)


def kill_each(bag: Path, watcher: Watcher) -> Iterator[tuple[str, float]]:
    """Seconds until it reports again, and followers have caught up."""
    with flying(bag, watcher, 5.0) as (process, out):
        for stage in _STAGES:
            began_s = time.monotonic()
            os.kill(pid_of(process, f"cairn_{stage}"), signal.SIGKILL)
            until(lambda began_s=began_s: watcher.listen() and time.monotonic() > began_s + 0.3)
            watcher.reports.clear()
            until(lambda stage=stage: "Catching up" not in watcher.listen().reports.get(stage, "Catching up"))
            yield stage, time.monotonic() - began_s
        until(lambda: watcher.listen() and process.poll() is not None)
        stored, fused = progress(out)
        assert process.returncode == 0 and stored == fused, "the replay did not end with a whole map"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--stops", type=int, default=3, help="by Ctrl-C")
    parser.add_argument(
        "--within", type=float, default=15.0, metavar="SECONDS", help="of the first pose; up to 45"
    )
    parser.add_argument("--no-restarts", action="store_true")
    given = parser.parse_args()
    bag, moments = (given.reference / "data/facade_brick/bag").resolve(), random.Random(0)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    rclpy.init()
    watcher = Watcher()
    print_heading(["Measure", "Runs", "Median", "Worst"])

    def print_seconds(name: str, values_s: list[float]) -> None:
        print_row(
            [name, str(len(values_s)), f"{np.nanmedian(values_s):.2f} s", f"{np.nanmax(values_s):.2f} s"]
        )

    if losses_s := [kill_all(bag, watcher, moments.uniform(0, given.within)) for _ in range(given.kills)]:
        print_row(
            [
                "kill -9 of everything: scans that open",
                str(len(losses_s)),
                str(np.isfinite(losses_s).sum()),
                "",
            ]
        )
        print_seconds("kill -9 of everything: flight lost", losses_s)
    if stops := [interrupt(bag, watcher, moments.uniform(0, given.within)) for _ in range(given.stops)]:
        print_seconds("Ctrl-C: until no process is left", [took_s for took_s, _ in stops])
        print_seconds("Ctrl-C: flight lost", [loss_s for _, loss_s in stops])
    for stage, back_s in [] if given.no_restarts else kill_each(bag, watcher):
        print_seconds(f"kill -9 of {stage}: until it is back", [back_s])


if __name__ == "__main__":
    main()
