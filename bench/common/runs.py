"""Runs of the `cairn` command, and what they cost."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from cairn_bringup import run_folder
from common.reference import yardstick_ms

CAIRN = Path(sys.executable).with_name("cairn")

Figures = dict[str, float]


def apart(function: Callable, *arguments: object) -> Any:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cairn(*arguments: object) -> Figures:
    """Runs the command quietly, and returns what it cost. Raises CalledProcessError if it fails."""
    started_s, environment = time.monotonic(), os.environ | {"TQDM_DISABLE": "1"}
    with subprocess.Popen([CAIRN, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), run.args)
    return {
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "wall_s": time.monotonic() - started_s,
        "peak_mb": usage.ru_maxrss / 1024,
    }


def run_cairn(arguments: Sequence[object], out: Path, tools: Path) -> Figures:
    """What a command that writes the run's folder `out` costs, stage by stage, between two yardsticks."""
    before_ms, costs, after_ms = yardstick_ms(tools), cairn(*arguments), yardstick_ms(tools)
    report = report_of(out)
    stages_s = {f"{stage}_s": seconds for stage, seconds in report["cpu_s"].items()}
    return costs | stages_s | {"flight_s": report["duration_s"], "yardstick_ms": (before_ms + after_ms) / 2}


def recording_in(folder: Path) -> Path:
    """A bag lies beside its truth. An EuRoC or TUM folder holds its own."""
    return folder / "bag" if (folder / "bag").exists() else folder


def map_arguments(folder: Path, out: Path, true_poses: bool = False) -> list[str]:
    """For the recording in `folder`, without the network."""
    poses = [f"--poses={folder / 'truth.tum'}"] if true_poses else []
    return ["map", str(recording_in(folder)), f"--out={out}", "--set=depth.model=none", *poses]


def mapped(out: Path, folders: Sequence[Path]) -> Path:
    """Unless `out` is there from an earlier time. Each further recording is another battery."""
    if not out.exists():
        shutil.rmtree(partial := out.with_suffix(".partial"), ignore_errors=True)
        for battery, folder in enumerate(folders):
            cairn(*map_arguments(folder, partial), *["--resume"] * (battery > 0))
        partial.rename(out)
    return out


def report_of(out: Path) -> dict:
    return json.loads((out / run_folder.REPORT).read_text())
