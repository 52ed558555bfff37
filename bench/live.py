"""Replays a bag through the nodes at its own pace, and prints their CPU time, memory and latencies.

    python bench/live.py BAG|round [--keep DIR] [--watched] [arg:=value]...

`round` is the simulator's ten minutes round a building. The network is off unless `model:=` names one.
`cloud` is always subscribed; with --watched, the live view too. Run it on an idle machine.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage, PointCloud2

from cairn_bringup.simulator.scenes import ROUND
from cairn_core.geometry import invert, transform_points
from cairn_core.ros import qos
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from common.launches import launched, session_members
from common.runs import report_of
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row

NODES = ("tracking", "depth", "fusion", "render")
CELL_M = 0.5
CLOUDS_S = 120
INSIDE = 0.95  # of the picture's width and height


class Probe:
    """Takes messages undecoded, so that it is itself in nobody's way."""

    def __init__(self, node, watched):
        self.arrivals = defaultdict(list)  # of each topic: (monotonic time, stamp)
        self.clouds = []
        self.readings = []  # each second: the time, and each node's CPU time and memory
        topics = {"image": CompressedImage, "odometry": Odometry, "cloud": PointCloud2}
        for topic, kind in (topics | {"view/compressed": CompressedImage} if watched else topics).items():
            node.create_subscription(kind, f"/cairn/{topic}", self._noting(topic), qos.STREAM, raw=True)

    def _noting(self, topic):
        def note(cdr):
            seconds, nanoseconds = np.frombuffer(cdr, "<u4", 2, 4)
            self.arrivals[topic].append((time.monotonic(), seconds + 1e-9 * nanoseconds))
            if topic == "cloud" and self.arrivals[topic][-1][0] < self.arrivals["image"][0][0] + CLOUDS_S:
                self.clouds.append(cdr)

        return note

    def read_meters(self, launch):
        used = {}
        for command, pid in session_members(launch).items():
            if (name := re.search(r"(\w+)\.node", command)) and name[1] != "replay":
                ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
                pss = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
                used[name[1].removeprefix("cairn_")] = sum(map(int, ticks)) / 100, int(pss[1]) / 1024
        self.readings.append((time.monotonic(), used))

    def cores(self, nodes, from_s=0.0, to_s=np.inf):
        """CPU seconds for each second, between two times of the flight."""
        began_s, ended_s = self.arrivals["image"][0][0], self.arrivals["image"][-1][0]
        span_s = began_s + from_s, min(began_s + to_s, ended_s)
        rows = [
            (at_s, sum(used[node][0] for node in nodes))
            for at_s, used in self.readings
            if set(nodes) <= set(used)
        ]
        return float(np.diff(np.interp(span_s, *np.transpose(rows)))[0] / np.diff(span_s)[0])

    def odometry_delays_s(self):
        images, poses = np.array(self.arrivals["image"]), np.array(self.arrivals["odometry"])
        frames = np.rint(np.interp(poses[:, 1], images[:, 1], np.arange(len(images)))).astype(int)
        return poses[:, 0] - images[frames, 0]

    def cloud_delays_s(self, scan):
        """For each cell of wall, from the second keyframe that had it in view to its first point."""
        shown_s = {}
        for cdr, (at_s, _) in zip(self.clouds, self.arrivals["cloud"], strict=False):
            points = np.frombuffer(deserialize_message(cdr, PointCloud2).data, "<f4").reshape(-1, 4)[:, :3]
            shown_s = dict.fromkeys(np.unique(cells_of(points)).tolist(), at_s) | shown_s
        poses, lens = scan.poses("landed"), scan.rig().camera.pinhole
        surfels = gather(scan.submaps("landed"), poses, poses.main_segment())
        surfels = surfels[np.abs(surfels["normal"][:, 2]) < 0.3]
        cells, first, counts = np.unique(
            cells_of(surfels["position_m"]), return_index=True, return_counts=True
        )
        solid = counts >= np.quantile(counts, 0.75) / 2  # those that the wall only grazes hold few
        cells, spots = cells[solid], surfels[first[solid]]
        views, seen_s = np.zeros(len(cells), int), np.full(len(cells), np.nan)
        arrived_s, stamps_s = np.transpose(self.arrivals["image"])
        for index, pose in enumerate(poses.map_from_camera):
            x, y, z = (sights := transform_points(invert(pose), spots["position_m"])).T
            facing = (spots["normal"] @ pose[:3, :3] * sights).sum(1) < -0.5 * np.linalg.norm(sights, axis=1)
            inside = (
                np.maximum(abs(x) * lens.fx / lens.width, abs(y) * lens.fy / lens.height) < INSIDE / 2 * z
            )
            views += (seen := facing & inside)
            seen_s[seen & (views == 2)] = np.interp(scan.keyframe(index).stamp_ns * 1e-9, stamps_s, arrived_s)
        judged = np.isfinite(seen_s)
        delays_s = np.array([shown_s.get(cell, np.inf) for cell in cells[judged].tolist()]) - seen_s[judged]
        return delays_s[delays_s > 0]  # the others were mapped from the picture's very border


def cells_of(points_m):
    return np.floor(points_m / CELL_M).astype(np.int64) @ [1 << 40, 1 << 20, 1]


def fly(bag, folder, watched, arguments):
    node, log = rclpy.create_node("probe"), folder / "log"
    probe = Probe(node, watched)
    arguments = ["replay", f"bag:={bag}", f"out:={folder / 'scan'}", "model:=none", *arguments]
    with launched(arguments, log) as launch:
        while launch.poll() is None:
            rclpy.spin_until_future_complete(node, rclpy.Future(), timeout_sec=1.0)
            if not probe.arrivals["image"] or time.monotonic() < probe.arrivals["image"][-1][0] + 1.2:
                probe.read_meters(launch)
    if launch.returncode:
        sys.exit(log.read_text())
    return probe


def print_figures(probe, out):
    everyone = list(probe.readings[-1][1])
    report = report_of(out)
    flight_s = report["duration_s"]
    print_heading(["Node", "CPU s / s", "Second minute", "Last minute", "Most memory (PSS), MB"])
    for name, nodes in ({node: [node] for node in everyone} | {"the four": NODES, "all": everyone}).items():
        minutes = [(60, 120), (flight_s - 60, flight_s)] * (flight_s > 180)
        cores = [f"{probe.cores(nodes, *span_s):.3f}" for span_s in [(), *minutes]]
        peak_mb = max(sum(used.get(node, (0, 0))[1] for node in nodes) for _, used in probe.readings)
        print_row([name, *[*cores, "", ""][:3], f"{peak_mb:.0f}"])
    print(
        f"\n{flight_s:.0f} s; {report['frames_dropped']} frames dropped; {report['network_passes']} passes\n"
    )
    delays_s = {"Image to odometry": probe.odometry_delays_s()}
    if flight_s < CLOUDS_S:  # later loops move the early clouds' cells
        with Scan(out) as scan:
            delays_s["Wall to cloud"] = probe.cloud_delays_s(scan)
    print_heading(["Delay, s", "Count", "Median", "90 %", "95 %", "99 %"])
    for name, each_s in delays_s.items():
        quantiles_s = np.quantile(each_s, [0.5, 0.9, 0.95, 0.99], method="higher")
        print_row([name, str(len(each_s)), *(f"{delay_s:.3f}" for delay_s in quantiles_s)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bag", help="with compressed images")
    parser.add_argument("arguments", nargs="*", metavar="arg:=value")
    add_keep(parser)
    parser.add_argument("--watched", action="store_true")
    given = parser.parse_intermixed_args()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    rclpy.init()
    with workplace(given.keep) as store:
        bag = stored_flight(store, ROUND) / "bag" if given.bag == "round" else Path(given.bag)
        folder = Path(tempfile.mkdtemp(prefix="live-", dir=store))
        print_figures(fly(bag, folder, given.watched, given.arguments), folder / "scan")


if __name__ == "__main__":
    main()
