"""The split graph between two network namespaces: the link used, and the laptop's map against the drone's.

Needs root. The drone replays the bag and finishes its own scan, which is what one machine gives.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from cairn_bringup import SHARE
from common.launches import launched, progress, until
from common.reference import add_reference, score_run
from common.runs import cairn
from common.tables import print_heading, print_row
from common.two_machines import TwoMachines

_OUTAGE_AT = 15  # keyframes
_WINDOW_S = 5.0


class Flown(NamedTuple):
    drone: Path
    laptop: Path
    mean_mbit_s: float  # both ways, from the first keyframe until the laptop holds the last
    peak_mbit_s: float  # over five seconds
    repair_s: float  # from the link's return until the laptop holds what was flown by then
    said: dict[str, str]  # to the pilot at the laptop


def fly_split(
    folder: Path, bag: Path, loss_percent: int, outage_s: float, mbit_s: float = 2.5, prying: bool = False
) -> Flown:
    """Both scans are finished when it returns. A `prying` viewer calls the drone's own nodes too."""
    with ExitStack() as stack:
        link = stack.enter_context(TwoMachines(folder))
        drone, laptop, logs = link.drone, link.laptop, (folder / "drone.log", folder / "laptop.log")
        flown, copied = drone.disk / "scan", laptop.disk / "scan"
        link.lose(loss_percent)
        arguments = ["laptop", f"drone:={drone.address}", "out:=scan", "model:=none"]
        mapping = stack.enter_context(launched(arguments, logs[1], laptop.inside))
        arguments = ["replay", f"bag:={bag.resolve()}", "out:=scan", "split:=true", f"link_mbit_s:={mbit_s}"]
        flying = stack.enter_context(launched(arguments, logs[0], drone.inside))
        command = [*laptop.inside, sys.executable, Path(__file__).resolve().parent / "common/pilot.py"]
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
        environment["ROS_STATIC_PEERS"] = drone.address if prying else ""
        environment["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(SHARE / "config/fastdds.xml")
        pipes: dict = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        pilot = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
        readings: list[tuple[float, int]] = []

        def ask(word: str) -> str:
            print(word, file=pilot.stdin, flush=True)
            return pilot.stdout.readline().strip()

        def holds(keyframes: int) -> bool:
            readings.append((time.monotonic(), link.carried_bytes()))
            return progress(copied)[0] >= keyframes

        def fly_until(condition: Callable[[], object]) -> None:
            until(lambda: mapping.poll() or flying.poll() or condition(), *logs)
            if mapping.returncode or flying.returncode:
                raise RuntimeError("\n".join(log.read_text() for log in logs))

        fly_until(lambda: progress(copied)[0])
        fly_until(lambda: holds(_OUTAGE_AT))
        said, repair_s = {"resume": ask("resume"), "seen": ask("seen")}, 0.0
        if outage_s:
            link.lose(100)
            time.sleep(outage_s)
            said["pause"] = ask("pause")
            link.lose(loss_percent)
            back_s, missed = time.monotonic(), progress(flown)[0]
            fly_until(lambda: holds(missed))
            repair_s = time.monotonic() - back_s
        fly_until(lambda: holds(progress(flown)[0]) and "Waiting for the laptop" in logs[0].read_text())
        fly_until(lambda: progress(copied)[1] == progress(flown)[0])
        said |= {"save": ask("save"), "heard": ask("heard")}
        mapping.send_signal(signal.SIGINT)
        fly_until(lambda: None not in (mapping.poll(), flying.poll()))
    cairn("finish", copied)
    windows = [(a, b) for a in readings[::5] for b in readings[::5] if 0 < b[0] - a[0] - _WINDOW_S < 1]
    rates = [8e-6 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in [(readings[0], readings[-1]), *windows]]
    return Flown(flown, copied, rates[0], max(rates), repair_s, said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    parser.add_argument("--loss", type=int, default=5, metavar="PERCENT", help="of the packets, each way")
    parser.add_argument("--outages", type=float, nargs="+", default=[0, 60], metavar="SECONDS")
    parser.add_argument("--mbit-s", type=float, default=2.5, help="link_mbit_s")
    given = parser.parse_args()
    truth, tools = given.reference / "data/facade_brick", given.reference / "tools"
    print_heading(["Loss", "Outage", "Link, mean", "Peak", "Caught up in", "F-score: laptop", "One machine"])
    for outage_s in given.outages:
        with tempfile.TemporaryDirectory() as folder:
            flown = fly_split(Path(folder), truth / "bag", given.loss, outage_s, given.mbit_s)
            scores = [f"{score_run(tools, truth, out)['f_score']:.3f}" for out in (flown.laptop, flown.drone)]
        rates = [f"{rate:.2f} Mbit/s" for rate in (flown.mean_mbit_s, flown.peak_mbit_s)]
        print_row([f"{given.loss} %", f"{outage_s:.0f} s", *rates, f"{flown.repair_s:.0f} s", *scores])


if __name__ == "__main__":
    main()
