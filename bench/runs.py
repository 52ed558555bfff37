"""Runs of the `cairn` command, what they cost, and a store of the simulated flights that they map."""

import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from cairn_bringup import cli, commands, run_folder
from cairn_bringup.meter import Meter
from cairn_bringup.simulator.flight import FlightPlan, write_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.records import DepthFrame
from cairn_core.scan import Scan
from cairn_fusion.fusion import Fusion
from reference import yardstick_ms

CAIRN = Path(sys.executable).with_name("cairn")

Figures = dict[str, float]


def apart(function: Callable, *arguments: object) -> Any:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def stored_flight(store: Path, plan: FlightPlan) -> Path:
    """The plan's bag and truth, under a name made from the plan."""
    folder = store / hashlib.sha256(repr(plan).encode()).hexdigest()[:16]
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        apart(write_flight, partial, plan)
        partial.rename(folder)
    return folder


def run_cairn(arguments: Sequence[str], out: Path, tools: Path) -> Figures:
    """What a command that writes the run's folder `out` costs. Raises CalledProcessError if it fails."""
    before_ms, started_s = yardstick_ms(tools), time.monotonic()
    with subprocess.Popen([CAIRN, *arguments], stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    wall_s = time.monotonic() - started_s
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), run.args)
    report = json.loads((out / run_folder.REPORT).read_text())
    cpu_s, stick_ms = report["cpu_s"], (before_ms + yardstick_ms(tools)) / 2
    return {f"{part}_s": seconds for part, seconds in cpu_s.items()} | {
        "flight_s": report["duration_s"],
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "wall_s": wall_s,
        "peak_mb": usage.ru_maxrss / 1024,
        "yardstick_ms": stick_ms,
        "mapping_yardsticks": 1e3 * (cpu_s["depth"] + cpu_s["fusion"]) / stick_ms,
        "finishing_share": cpu_s["finishing"] / (cpu_s["tracking"] + cpu_s["depth"] + cpu_s["fusion"]),
    }


def cpu_of_passes_s(arguments: Sequence[str], out: Path, plan: FlightPlan) -> dict[str, np.ndarray]:
    """Depth and fusion's CPU time for each pass, in flight (`landed`) and in finishing (`final`).

    A report has totals alone, so this runs the command here, and reads the clocks as each keyframe is fused.
    """
    meter, integrate = Meter(), Fusion.integrate
    readings: dict[Fusion, list[tuple[int, float, float]]] = defaultdict(list)

    def watched(fusion: Fusion, frame: DepthFrame) -> None:
        integrate(fusion, frame)
        charged_s = meter.cpu_s["depth"] + meter.cpu_s["fusion"]
        readings[fusion].append((frame.key.keyframe, charged_s, time.process_time()))

    with (
        patch.object(Fusion, "integrate", watched),
        patch.object(commands, "Meter", lambda: meter),
        patch.object(sys, "stdout"),
    ):
        if status := cli.main(arguments):
            raise subprocess.CalledProcessError(status, ["cairn", *arguments])
    with Scan(out) as scan:
        times_s = (
            np.array([scan.keyframe(k).stamp_ns - EPOCH_NS for k in range(scan.keyframe_count())]) * 1e-9
        )
    # Any earlier maps only warmed the kernels up.
    *_, live, final = (np.array(rows).T for rows in readings.values())
    return {
        edition: np.diff(np.interp(Motion(plan).passes_s, times_s[keyframes.astype(int)], clock_s))[:, 0]
        for edition, (keyframes, clock_s) in (("landed", live[[0, 1]]), ("final", final[[0, 2]]))
    }
