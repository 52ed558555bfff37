"""Map simulated scenes without the network, score them, and print Markdown tables."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cairn_bringup import cli, commands
from cairn_bringup.meter import Meter
from cairn_bringup.run_folder import LANDED
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import EPOCH_NS, FlightPlan
from cairn_core.records import DepthFrame
from cairn_core.scan import Scan
from cairn_fusion.fusion import Fusion
from common import census
from common.cases import FLIGHTS, TOLERANCES_M, case_parser
from common.reference import score_run
from common.runs import Figures, apart, cairn, map_arguments, run_cairn
from common.store import stored_flight, workplace
from common.tables import print_heading, print_row

# Each table's columns and their decimals. A case has a row where it has the first column.
TABLES = {
    "Trajectory": {"tracked": 3, "ate_m": 3, "scale_error": 4},
    "Surface": {"f_score": 3, "tolerance_m": 2, "precision": 3, "recall": 3, "relief_recall": 3},
    "Stray surfels": dict.fromkeys(("surfels", "in_sky", "behind_wall", "before_wall", "on_airframe"), 0),
    "Thin things": {"ironwork_recall": 3},
    "The last pass against the first": {
        f"{edition}_{what}": 2 for edition in ("landed", "final") for what in ("kept", "shown", "cpu")
    },
    "Surfels on the obstacle": {"after_first": 0, "after_second": 0, "finished": 0},
    "Cost": {"flight_s": 0}
    | dict.fromkeys(("cpu_s", "wall_s", "tracking_s", "depth_s", "fusion_s", "finishing_s"), 1)
    | {"peak_mb": 0, "yardstick_ms": 2},
}


@dataclass(frozen=True)
class Bench:
    tools: Path
    work: Path
    settings: Sequence[str]
    true_poses: bool

    def simulated(self, name: str, seed: int) -> Figures:
        plan = replace(FLIGHTS[name], seed=FLIGHTS[name].seed + seed)
        measure = {"passes": self._passes, "obstacle": self._obstacle}.get(name, self._scene)
        return measure(plan, self._fresh(f"{name}-{seed}"), TOLERANCES_M.get(name, 0.05))

    def _scene(self, plan: FlightPlan, out: Path, tolerance_m: float) -> Figures:
        costs = run_cairn(self._map(self._flight(plan), out), out, self.tools)
        return costs | self._judge(plan, out, tolerance_m)

    def _passes(self, plan: FlightPlan, out: Path, tolerance_m: float) -> Figures:
        cpu_s = apart(cpu_of_passes_s, self._map(self._flight(plan), out), out, plan)
        figures, (_, first) = self._judge(plan, out, tolerance_m), self._first_pass(plan, out)
        for edition, passes_s in cpu_s.items():
            kept, shown = np.divide(*(apart(census.kept_and_shown, run, edition) for run in (out, first)))
            ratios = {"kept": kept, "shown": shown, "cpu": passes_s[-1] / passes_s[0]}
            figures |= {f"{edition}_{what}": ratio for what, ratio in ratios.items()}
        return figures

    def _obstacle(self, plan: FlightPlan, out: Path, tolerance_m: float) -> Figures:
        figures, flight = self._scene(plan, out, tolerance_m), self._flight(plan)
        short, first = self._first_pass(plan, out)
        maps = {
            "after_first": (short, first / LANDED),
            "after_second": (flight, out / LANDED),
            "finished": (flight, out),
        }
        return figures | {when: apart(census.on_obstacle, self.tools, *maps[when], plan) for when in maps}

    def _first_pass(self, plan: FlightPlan, beside: Path) -> tuple[Path, Path]:
        """The folders of a flight that ends there, and of its run."""
        flight = self._flight(replace(plan, route=replace(plan.route, passes=1)))
        out = self._fresh(f"{beside.name}-first")
        cairn(*self._map(flight, out))
        return flight, out

    def _judge(self, plan: FlightPlan, out: Path, tolerance_m: float) -> Figures:
        flight = self._flight(plan)
        scores = score_run(self.tools, flight, out, tolerance_m) | {"tolerance_m": tolerance_m}
        return scores | apart(census.strays, self.tools, flight, out, plan, tolerance_m)

    def _map(self, folder: Path, out: Path) -> list[str]:
        return [*map_arguments(folder, out, self.true_poses), *(f"--set={one}" for one in self.settings)]

    def _flight(self, plan: FlightPlan) -> Path:
        return stored_flight(self.work / "flights", plan)

    def _fresh(self, name: str) -> Path:
        shutil.rmtree(out := self.work / "runs" / name, ignore_errors=True)
        return out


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


def print_tables(results: dict[str, list[Figures]]) -> None:
    for title, columns in TABLES.items():
        rows = {
            name: runs for name, runs in results.items() if any(next(iter(columns)) in run for run in runs)
        }
        if rows:
            print(f"\n{title}\n")
            print_heading(["case", *columns])
        for name, runs in rows.items():
            values = ([run[column] for run in runs if column in run] for column in columns)
            print_row([name, *map(_cell, values, columns.values())])


def _cell(values: Sequence[float], decimals: int) -> str:
    if not values:
        return ""
    median, least, most = (f"{value:.{decimals}f}" for value in np.percentile(values, (50, 0, 100)))
    return median if least == most else f"{median} ({least} to {most})"


def main() -> None:
    parser = case_parser(__doc__, list(FLIGHTS), list(FLIGHTS))
    add = parser.add_argument
    add("--seeds", type=int, default=1, help="flights of each case")
    add("--true-poses", action="store_true", help="in place of Cairn's own")
    add("--set", action="append", default=[], metavar="stage.name=value", help="for each `cairn map`")
    given = parser.parse_args()
    if given.seeds < 1:
        parser.error("--seeds must be 1 or more")
    os.environ.update(OPENBLAS_NUM_THREADS="1", TQDM_DISABLE="1")
    results: dict[str, list[Figures]] = {name: [] for name in given.only}
    with workplace(given.keep) as work:
        bench = Bench(given.reference / "tools", work, given.set, given.true_poses)
        for name, runs in results.items():
            for seed in range(given.seeds):
                print(f"{name}, seed {seed}", file=sys.stderr)
                try:
                    runs.append(bench.simulated(name, seed))
                except subprocess.CalledProcessError as error:
                    print(f"FAILED, and left out of the tables: {name}, seed {seed}. {error}")
    print_tables(results)


if __name__ == "__main__":
    main()
