"""What the benchmarks share: the reference folder's scorer and yardstick, and Markdown tables."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

HELP = "holds data/ and tools/ (score.py, yardstick.py)"


def yardstick_ms(tools: Path) -> float:
    return float(_output_of(tools / "yardstick.py"))


def score_run(tools: Path, truth: Path, out: Path) -> dict:
    """The final trajectory, and the surface if there is a truth for it."""
    surface = [out / "surfels.ply"] if any(truth.glob("truth_*.ply")) else []
    return json.loads(_output_of(tools / "score.py", truth, out / "trajectory.tum", *surface))


def print_heading(columns: Sequence[str]) -> None:
    print_row(columns)
    print(f"|{'---|' * len(columns)}", flush=True)


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _output_of(*script: Path) -> str:
    return subprocess.run([sys.executable, *script], check=True, stdout=subprocess.PIPE, text=True).stdout
