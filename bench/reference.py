"""What the benchmarks share: the reference folder's scorer and yardstick, and Markdown tables."""

import argparse
import json
import runpy
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

HELP = "holds data/ and tools/ (score.py, yardstick.py)"


def case_parser(description: str, names: list[str], usual: Sequence[str]) -> argparse.ArgumentParser:
    """For a benchmark that maps named cases."""
    parser = argparse.ArgumentParser(description=description, epilog=f"Cases: {', '.join(names)}.")
    add = parser.add_argument
    add("reference", type=Path, help=HELP)
    add("--only", nargs="+", choices=names, default=usual, metavar="CASE")
    add("--keep", type=Path, metavar="DIR", help="keeps the flights for the next time, and the last runs")
    return parser


def yardstick_ms(tools: Path) -> float:
    return float(_output_of(tools / "yardstick.py"))


def score_run(tools: Path, truth: Path, out: Path, tolerance_m: float = 0.05) -> dict:
    """The final trajectory, and the surface if there is a truth for it."""
    surface = [out / "surfels.ply"] if any(truth.glob("truth_*.ply")) else []
    files = [truth, out / "trajectory.tum", *surface]
    return json.loads(_output_of(tools / "score.py", *files, f"--tolerance={tolerance_m}"))


@cache
def trajectory_scorer(tools: Path) -> Callable:
    """In this process, since starting Python would cost a quarter of a tracking run."""
    return runpy.run_path(str(tools / "score.py"))["score_trajectory"]


def print_heading(columns: Sequence[str]) -> None:
    print_row(columns)
    print(f"|{'---|' * len(columns)}", flush=True)


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _output_of(*script: Path | str) -> str:
    return subprocess.run([sys.executable, *script], check=True, stdout=subprocess.PIPE, text=True).stdout
