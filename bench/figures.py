"""Map recordings with default settings, score them, and print the tables of docs/figures.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from cairn_bringup.simulator.flight import DEMO, write_flight
from reference import HELP, print_heading, print_row, score_run, yardstick_ms

CAIRN = Path(sys.executable).with_name("cairn")

FLIGHTS = {
    "demo": DEMO,
    "3.5 m away": replace(DEMO, seed=11, distance_m=3.5, speed_m_s=0.8, wall_width_m=9.0, wall_height_m=6.0),
    "25 m away, 720p": replace(
        DEMO,
        seed=12,
        distance_m=25.0,
        speed_m_s=3.0,
        wall_width_m=36.0,
        wall_height_m=18.0,
        image_size=(1280, 720),
    ),
    "mid-air, 18 ms offset, vibration": replace(
        DEMO, seed=13, start_s=7.0, time_offset_s=0.018, vibration_m_s2=2.0
    ),
    "1080p": replace(DEMO, seed=14, image_size=(1920, 1080)),
    "long": replace(DEMO, seed=15, wall_width_m=45.0, wall_height_m=24.0, rows=8),
}
SCORES = (
    "tracked",
    "ate_m",
    "scale_error",
    "f_score",
    "relief_recall",
    "landmarks_covered",
    "landmarks_clean",
)
COSTS = ("tracking", "depth", "fusion", "finishing")


def measure(name: str, tools: Path, truth: Path, command: list, out: Path) -> None:
    """`command` writes the run's folder `out`."""
    yardstick = yardstick_ms(tools)
    started_s = time.monotonic()
    with subprocess.Popen([CAIRN, *map(str, command)], stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    wall_s = time.monotonic() - started_s
    if status:
        print(f"| {name} | failed with exit code {os.waitstatus_to_exitcode(status)} |")
        return
    report = json.loads((out / "report.json").read_text())
    scores = score_run(tools, truth, out)
    cells = [f"{scores[key]:.3f}" if key in scores else "" for key in SCORES]
    cells += [f"{report['duration_s']:.0f}", f"{usage.ru_utime + usage.ru_stime:.1f}", f"{wall_s:.0f}"]
    cells += [f"{report['cpu_s'][part]:.1f}" for part in COSTS]
    cells += [f"{usage.ru_maxrss / 1024:.0f}", f"{yardstick:.2f}"]
    print_row([name, *cells])


def recordings(data: Path, tools: Path, work: Path) -> None:
    brick, hall, church = data / "facade_brick", data / "euroc_mh05", data / "herz_jesu"
    runs = {
        "facade_brick": (brick, [brick / "bag"]),
        "facade_brick, true poses": (brick, [brick / "bag", "--poses", brick / "truth.tum"]),
        "euroc_mh05": (hall, [hall]),
        "herz_jesu, true poses": (church, [church, "--poses", church / "truth.tum"]),
    }
    for name, (truth, inputs) in runs.items():
        measure(name, tools, truth, ["map", *inputs, "--out", work / name], work / name)
    live = ["launch", "replay", f"bag:={brick / 'bag'}", f"out:={work / 'live'}"]
    measure("facade_brick, live", tools, brick, live, work / "live")


def simulated(tools: Path, work: Path) -> None:
    for name, plan in FLIGHTS.items():
        # Apart, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as apart:
            apart.submit(write_flight, work / name, plan).result()
        measure(
            name,
            tools,
            work / name,
            ["map", work / name / "bag", "--out", work / name / "run"],
            work / name / "run",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["recordings", "simulated"])
    parser.add_argument("reference", type=Path, help=HELP)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder to leave the runs in")
    given = parser.parse_args()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    columns = ["run", *SCORES, "flight_s", "cpu_s", "wall_s", *COSTS, "peak_mb", "yardstick_ms"]
    print_heading(columns)
    with tempfile.TemporaryDirectory() as scratch:
        work, tools = given.keep or Path(scratch), given.reference / "tools"
        if given.table == "recordings":
            recordings(given.reference / "data", tools, work)
        else:
            simulated(tools, work)


if __name__ == "__main__":
    main()
