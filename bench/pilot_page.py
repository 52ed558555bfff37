"""How exactly a skipped strip is shown, and how the page fares on a link of 500 kbit/s."""

import argparse
import os
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from cairn_bringup.simulator.faults import Route
from cairn_bringup.simulator.scenes import SCENES
from cairn_core.coverage.wall import cover_walls
from cairn_core.geometry import transform_points
from cairn_core.scan import Scan
from cairn_core.surfels import gather, select
from cairn_core.tum import read_poses
from cairn_fusion.settings import FusionSettings
from common.browser import PHONE, chromium, visit
from common.runs import CAIRN, cairn, map_arguments
from common.scoring import fit_to_flight
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row

PLANS = {
    "rows": SCENES["strip"],
    "columns": replace(
        SCENES["strip"], wall_width_m=16.0, wall_height_m=10.0, route=Route(pattern="columns", only=(0, 3))
    ),
}
_LINE_M = 0.2  # the width of the lines along which a true edge is looked for
_REQUESTS = (
    "performance.getEntriesByType('resource').map(r => [r.name, r.startTime, r.responseEnd, r.transferSize])"
)


def strip_row(flight: Path, out: Path) -> list[str]:
    """Of the map as it landed, thinned as it is in flight."""
    cairn(*map_arguments(flight, out))
    with Scan(out) as scan:
        poses, lens = scan.poses("landed"), scan.rig().camera.pinhole
        surfels = gather(scan.submaps("landed"), poses, poses.main_segment())
    kept = np.linspace(0, len(surfels) - 1, min(len(surfels), FusionSettings().cloud_points)).astype(int)
    coverage = cover_walls(select(surfels, kept), poses.map_from_camera, lens)[0]
    world_from_map, _ = fit_to_flight(flight, *read_poses(out / "landed/trajectory.tum"))
    left_m, top_m, width_m, height_m = coverage.gaps[0].box
    corners = np.array([[left_m, top_m + height_m, 0], [left_m + width_m, top_m, 0]])
    box = transform_points(world_from_map @ coverage.wall.map_from_wall, corners)[:, ::2]
    filmed = np.array(trimesh.load(flight / "truth_seen.ply").vertices)
    mapped = transform_points(world_from_map, surfels["position_m"][surfels["normal"][:, 2] < 0.7])
    misses = [" ".join(f"{miss:+.2f}" for miss in _edge_misses_m(box, points)) for points in (mapped, filmed)]
    return [f"{width_m:.1f} x {height_m:.1f}", *misses]


def _edge_misses_m(box: np.ndarray, points_m: np.ndarray) -> list[float]:
    """By how much each edge lies beyond the median line's first point. An edge at the wall's end has none."""
    points_m, middle, misses = points_m[np.abs(points_m[:, 1]) < 1.0][:, ::2], box.mean(0), []
    for axis in range(2):
        lines = np.floor((points_m[:, 1 - axis] - box[0, 1 - axis]) / _LINE_M)
        count = int(np.ptp(box[:, 1 - axis]) / _LINE_M)
        for way in (-1, 1):
            ahead_m = way * (points_m[:, axis] - middle[axis])
            firsts_m = [ahead_m[(lines == line) & (ahead_m > 0)].min(initial=np.inf) for line in range(count)]
            misses.append(np.ptp(box[:, axis]) / 2 - np.median(firsts_m))
    return [miss for miss in misses if np.isfinite(miss)]


def link_rows(flight: Path, out: Path, shots: Path | None) -> list[list[str]]:
    """A phone opens the page once there is a map, and looks at each tab. At half speed the flight lasts."""
    command = [
        CAIRN,
        "launch",
        "replay",
        f"bag:={flight / 'bag'}",
        f"out:={out}",
        "model:=none",
        "page_port:=0",
        "rate:=0.5",
    ]
    with chromium() as browser, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launch:
        try:
            address = next(
                filter(None, (re.search(r"The page is at (\S+)", line) for line in launch.stderr))
            )[1]
            children = Path(f"/proc/{launch.pid}/task/{launch.pid}/children").read_text().split()
            node = next(pid for pid in children if "page.node" in Path(f"/proc/{pid}/cmdline").read_text())
            while not (out / "scan.db").exists():
                time.sleep(0.1)
            rows = [["nobody looks", "", "", "", "", f"{_cpu_share(node, time.sleep, 8):.3f}"]]
            with visit(browser, address, PHONE, kbit_s=500) as page:
                page.evaluate("performance.setResourceTimingBufferSize(10000)")
                page.wait_for_selector("#gaps li")
                rows.append(
                    ["opening, to the wall", f"{page.evaluate('performance.now()') / 1000:.1f}", *[""] * 4]
                )
                for tab, path, seconds in (
                    ("camera", "/view", 6),
                    ("model", "/sketch", 8),
                    ("wall", "/walls", 6),
                ):
                    began_ms = page.evaluate("performance.now()")
                    page.evaluate(f"document.querySelector('button[data-tab={tab}]').click()")
                    share = _cpu_share(node, lambda s: page.wait_for_timeout(1000 * s), seconds)
                    requests = [request for request in page.evaluate(_REQUESTS) if request[1] >= began_ms]
                    rows.append([tab, *_traffic(requests, path, began_ms, seconds), f"{share:.3f}"])
                    if shots:
                        page.screenshot(path=shots / f"{tab}.png")
            return rows
        finally:
            launch.terminate()


def _traffic(requests: list, path: str, began_ms: float, seconds: float) -> list[str]:
    large = [end for name, _, end, size in requests if path in name and size > 1000]
    states = [end - start for name, start, end, _ in requests if "/state" in name]
    kbit_s = sum(request[3] for request in requests) / 125 / seconds
    first_s = (large[0] - began_ms) / 1000
    return [f"{first_s:.1f}", f"{len(large) / seconds:.1f}", f"{kbit_s:.0f}", f"{max(states) / 1000:.2f}"]


def _cpu_share(pid: str, wait, seconds: float) -> float:
    def cpu_s() -> float:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    before_s = cpu_s()
    wait(seconds)
    return (cpu_s() - before_s) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["strip", "link"])
    add_keep(parser)
    given = parser.parse_args()
    with workplace(None) as folder, workplace(given.keep) as store:
        if given.only != "link":
            rows = [
                [key, *strip_row(stored_flight(store, plan), folder / key)] for key, plan in PLANS.items()
            ]
            _table(
                ["Flight", "Gap shown, m", "Edges against the map's, m", "Against what was filmed, m"], rows
            )
        if given.only != "strip":
            rows = link_rows(stored_flight(store, PLANS["rows"]), folder / "live", given.keep)
            _table(
                ["Tab", "First after, s", "Pieces a second", "kbit/s", "Slowest status, s", "Node's CPU"],
                rows,
            )


def _table(columns: list[str], rows: list[list[str]]) -> None:
    print_heading(columns)
    for row in rows:
        print_row(row)


if __name__ == "__main__":
    main()
