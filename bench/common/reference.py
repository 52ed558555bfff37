"""The reference folder, which is no part of the project: its scorer, yardstick and peer."""

import argparse
import json
import os
import runpy
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path


def add_reference(parser: argparse.ArgumentParser, name: str = "reference") -> None:
    parser.add_argument(name, type=Path, metavar="REFERENCE", help="the folder with data/ and tools/")


def yardstick_ms(tools: Path) -> float:
    return float(_output_of(tools / "yardstick.py"))


def score_run(tools: Path, truth: Path, out: Path, tolerance_m: float = 0.05) -> dict:
    """The final trajectory, and the surface if there is a truth for it."""
    surface = [out / "surfels.ply"] if any(truth.glob("truth_*.ply")) else []
    files = [truth, out / "trajectory.tum", *surface]
    return json.loads(_output_of(tools / "score.py", *files, f"--tolerance={tolerance_m}"))


def run_open3d(tools: Path, recording: Path, trajectory: Path) -> float:
    """Its CPU milliseconds a frame. It gets one core, since the time that its threads spin would count."""
    one_core = "taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))
    said = _output_of(tools / "peer_open3d.py", recording, trajectory, under=one_core)
    return json.loads(said)["cpu_ms_per_frame"]


@cache
def trajectory_scorer(tools: Path) -> Callable:
    """In this process, since starting Python would cost a quarter of a tracking run."""
    return runpy.run_path(str(tools / "score.py"))["score_trajectory"]


def _output_of(*script: Path | str, under: Sequence[str] = ()) -> str:
    return subprocess.run(
        [*under, sys.executable, *script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
