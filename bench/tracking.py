"""Track many blackouts or seeds with default settings, and print the median and the worst of each figure."""

import argparse
import dataclasses
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup import run_folder
from cairn_bringup.config import load_config
from cairn_bringup.finishing import finish
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.simulator.flight import write_path
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.errors import NothingMappedError
from cairn_core.images import compressed_frame
from cairn_core.measurements import Frame, Measurement
from cairn_core.scan_file import FILE_NAME
from cairn_tracking.tracker import Tracker
from cairn_tracking.warm_up import warm_up
from common.reference import add_reference, score_run, trajectory_scorer
from common.scenarios import MAPPED, Store, scenarios
from common.store import add_keep, workplace
from common.tables import print_heading, print_row

BLACK_FROM_S = (12, 20, 28, 36)
FORMATS = {
    "final_m": ".3f",
    "live_m": ".3f",
    "scale_pc": ".2f",
    "untracked_pc": ".0f",
    "segments": ".0f",
    "loops": ".0f",
    "offset_error_ms": ".1f",
    "readout_error_ms": ".1f",
    "f_score": ".3f",
    "f_lost": ".3f",
}
SIMULATED = (
    "final_m",
    "live_m",
    "scale_pc",
    "untracked_pc",
    "segments",
    "loops",
    "offset_error_ms",
    "readout_error_ms",
    "f_score",
    "f_lost",
)

Figures = dict[str, float]  # empty where nothing was mapped


@dataclasses.dataclass
class Blackened:
    """A recording with black frames. Times count from its first frame."""

    recording: Recording
    black_s: tuple[float, float]

    def __getattr__(self, name: str) -> object:
        return getattr(self.recording, name)

    def measurements(self) -> Iterator[Measurement]:
        first_ns = next(m.stamp_ns for m in self.recording.measurements() if isinstance(m, Frame))
        for m in self.recording.measurements():
            time_s = (m.stamp_ns - first_ns) * 1e-9
            if isinstance(m, Frame) and self.black_s[0] <= time_s < self.black_s[1]:
                yield compressed_frame(m.stamp_ns, cv2.imencode(".jpg", 0 * m.grey)[1].tobytes())
            else:
                yield m


def track(recording: Recording, tools: Path, truth: Path, surface: bool = False) -> Figures:
    """As `cairn track` does, or with `surface` as `cairn map` does. `truth` is a folder."""
    meter, true = Meter(), np.loadtxt(truth / "truth.tum")
    config = load_config([], ["depth.model=none"])
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        meter.charge("startup")
        try:
            fly(recording, Tracker(recording.rig, config.tracking), out, config, meter, surface)
            report = finish(out, meter, surface)
            final, live = (
                trajectory_scorer(tools)(true, np.loadtxt(out / name, ndmin=2))[1]
                for name in (run_folder.TRAJECTORY, run_folder.LIVE_TRAJECTORY)
            )
        except (NothingMappedError, SystemExit):  # the scorer exits when there are too few poses
            return {}
        return {
            "final_m": final["ate_m"],
            "live_m": live["ate_m"],
            "scale_pc": 100 * final["scale_error"],
            "untracked_pc": 100 * (1 - final["tracked"]),
            "scan_mb": (out / FILE_NAME).stat().st_size / 1e6,
            **{
                name: report[name]
                for name in ("segments", "loops", "time_offset_s", "readout_s")
                if name in report
            },
            **({"f_score": score_run(tools, truth, out)["f_score"]} if surface else {}),
        }


def track_blackened(reference: Path, black_s: tuple[float, float]) -> Figures:
    folder = reference / "data/facade_brick"
    recording = open_recording(folder / "bag", [], None, load_config().reading)
    return track(Blackened(recording, black_s), reference / "tools", folder, surface=True)


def track_simulated(tools: Path, store: Store, name: str, seed: int) -> Figures:
    plan = scenarios(seed)[name]
    simulation, recording = Simulation(plan), open_flight(plan, store.pictures(plan))
    with tempfile.TemporaryDirectory() as scratch:
        write_path(Path(scratch, "truth.tum"), simulation)
        run = track(recording, tools, store.truth(plan) if name in MAPPED else Path(scratch), name in MAPPED)
    for found, true_s, error in (
        ("time_offset_s", simulation.time_offset_s(simulation.motion.duration_s), "offset_error_ms"),
        ("readout_s", plan.imaging.readout_s, "readout_error_ms"),
    ):
        if found in run:
            run[error] = 1e3 * abs(run[found] - true_s)
    return run


def blackouts(reference: Path) -> None:
    columns = ("final_m", "live_m", "segments", "f_score")
    print_heading(["facade_brick, black for", "failed", *columns])
    with workers(os.cpu_count()) as pool:
        for lasts_s in (0, 2, 10):
            spans_s = [(at_s, at_s + lasts_s) for at_s in BLACK_FROM_S[: None if lasts_s else 1]]
            runs = list(pool.map(partial(track_blackened, reference), spans_s))
            _print_runs(f"{lasts_s} s", runs, columns)


def simulated(tools: Path, store: Store, seeds: range, names: Sequence[str]) -> None:
    with workers(os.cpu_count()) as pool:
        list(pool.map(partial(store.fill, names=names), seeds))
        flown = {name: pool.map(partial(track_simulated, tools, store, name), seeds) for name in names}
        print_heading(["scenario", "failed", *SIMULATED, "worst_seed"])
        results: dict[str, list[Figures]] = {}
        for name in names:
            runs = results[name] = list(flown[name])
            if name in MAPPED[1:]:
                for run, clean in zip(runs, results[MAPPED[0]], strict=True):
                    if run and clean:
                        run["f_lost"] = clean["f_score"] - run["f_score"]
            _print_runs(name, runs, SIMULATED, str(np.argmax([run.get("final_m", np.inf) for run in runs])))


def _print_runs(name: str, runs: Sequence[Figures], columns: Sequence[str], *more: str) -> None:
    """A run that mapped nothing counts as infinitely far off, so that failing cannot improve a median."""
    cells = []
    for column in columns:
        failure = [np.inf] if column in ("final_m", "live_m") else []
        values = [run[column] for run in runs if column in run] + failure * runs.count({})
        worst, form = min if column == "f_score" else max, FORMATS[column]
        cells.append(f"{np.median(values):{form}} / {worst(values):{form}}" if values else "")
    print_row([name, f"{runs.count({})} of {len(runs)}", *cells, *more])


def workers(count: int | None) -> ProcessPoolExecutor:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command sets it; only a new process obeys
    os.environ["TQDM_DISABLE"] = "1"
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _prepare)


def _prepare() -> None:
    cv2.setNumThreads(1)
    warm_up()


def main() -> None:
    names = list(scenarios(0))
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Scenarios: {', '.join(names)}.")
    parser.add_argument("table", choices=["blackouts", "simulated"])
    add_reference(parser)
    parser.add_argument("--seeds", type=int, default=10, help="flights of each scenario")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help="scenarios")
    add_keep(parser)
    given = parser.parse_args()
    if given.seeds < 1:
        parser.error("--seeds must be 1 or more")
    print("Each cell is the median / the worst.\n", flush=True)
    if given.table == "blackouts":
        blackouts(given.reference)
        return
    wanted = {*given.only, *(MAPPED[:1] if set(MAPPED) & set(given.only) else ())}
    with workplace(given.keep) as folder:
        store = Store(folder)
        simulated(given.reference / "tools", store, range(given.seeds), [n for n in names if n in wanted])


if __name__ == "__main__":
    main()
