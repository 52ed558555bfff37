"""Measures Cairn beside its peers on the reference recordings, and rewrites that part of docs/figures.md.

Run it on an idle machine. Open3D is run here, and the other peers are quoted as they were recorded.
"""

import argparse
import os
import re
import sys
from pathlib import Path
from statistics import median

import numpy as np

from cairn_bringup.run_folder import LANDED, LIVE_TRAJECTORY, TRAJECTORY
from common.cutting import cut
from common.reference import add_reference, run_open3d, score_run, trajectory_scorer, yardstick_ms
from common.runs import Figures, cairn, map_arguments, recording_in, report_of
from common.store import workplace
from common.tables import heading, row

PAGE = Path(__file__).parents[1] / "docs/figures.md"
MARKS = re.compile(
    r"(?<=<!-- Written by bench/peers.py -->\n).*(?=<!-- End of bench/peers.py's part -->)", re.S
)

# As the reference folder's data/README.md records them.
RECORDED_YARDSTICK_MS = 2.3
RECORDED_OPEN3D_MS = 154.0
OPENVINS = {
    "euroc_mh05": {"ate_mm": 79, "scale_pc": 0.35, "frame_ms": 5.8},
    "facade_brick": {"ate_mm": 46, "scale_pc": 0.06, "frame_ms": 6.4},
}
SGBM = "facade_brick", "SGBM + TSDF"
SURFACE_PEERS = {
    SGBM: {
        "f_score": 0.927,
        "f_at_2cm": 0.755,
        "relief_recall": 0.89,
        "cpu_s": 9.9,
    },
    ("facade_brick", "OpenMVS"): {"f_score": 0.875, "f_at_2cm": 0.822, "relief_recall": 0.88, "cpu_s": 1520},
    ("herz_jesu", "OpenMVS"): {"landmarks_covered": 0.997, "landmarks_clean": 0.80, "cpu_s": 495},
    ("herz_jesu", "OpenMVS, half size"): {"landmarks_covered": 0.990, "landmarks_clean": 0.74, "cpu_s": 116},
}
SCORES = {
    "f_score": "F-score at 5 cm",
    "f_at_2cm": "F-score at 2 cm",
    "relief_recall": "Relief",
    "landmarks_covered": "Covered",
    "landmarks_clean": "Clean",
}
STAGES = ("tracking", "depth", "fusion", "finishing")
LATE_S = (0.0, 0.5, 1.0, 1.5, 2.0)  # after the first frame: one start can be twice as good as the next
FIRST_FRAME_S = {"euroc_mh05": 3.0, "facade_brick": 0.0}  # after the IMU's first sample
ALONE = ("--set=reading.gnss=none", "--set=reading.pressure=none")  # OpenVINS had neither

Rows = list[list[str]]


class Bench:
    """Each measurement lies between two yardsticks, and goes by their mean."""

    def __init__(self, reference: Path, work: Path):
        self.data, self.tools, self.work = reference / "data", reference / "tools", work
        # So that no timed run compiles a kernel.
        start = cut(recording_in(self.data / "facade_brick"), work / "start", 0, 15)
        for recording in (start, self.data / "icl_kt2", self.data / "herz_jesu"):
            photographs = recording.name == "herz_jesu"
            cairn(*map_arguments(recording, work / "warm", true_poses=photographs), "--overwrite")
        self.yardsticks_ms = [yardstick_ms(self.tools)]

    def mapped(self, name: str, true_poses: bool = False) -> Figures:
        truth, out = self.data / name, self.work / f"{name}-{true_poses}"
        run = cairn(*map_arguments(truth, out, true_poses)) | self._paths(name, out) | self._yardstick(name)
        run |= score_run(self.tools, truth, out)
        if "f_score" in run:
            run["f_at_2cm"] = score_run(self.tools, truth, out, 0.02)["f_score"]
            run["f_landed"] = score_run(self.tools, truth, out / LANDED)["f_score"]
        return run

    def tracked(self, name: str) -> list[Figures]:
        runs = []
        for late_s in LATE_S:
            recording = recording_in(self.data / name)
            if late_s:
                recording = cut(
                    recording, self.work / f"{name}-{late_s}", FIRST_FRAME_S[name] + late_s, np.inf
                )
            cairn("track", recording, "--out", out := self.work / "tracked", "--overwrite", *ALONE)
            runs.append(self._paths(name, out))
        yardstick = self._yardstick(f"{name}, tracked")
        return [run | yardstick for run in runs]

    def open3d(self, name: str) -> Figures:
        frame_ms = run_open3d(self.tools, self.data / name, path := self.work / "open3d.tum")
        ate_mm = 1e3 * self._score(name, path)["ate_m"]
        return {"frame_ms": frame_ms, "ate_mm": ate_mm} | self._yardstick(f"{name}, by Open3D")

    def _paths(self, name: str, out: Path) -> Figures:
        """What the report and the two trajectories tell."""
        report, final = report_of(out), self._score(name, out / TRAJECTORY)
        return {f"{stage}_s": report["cpu_s"][stage] for stage in STAGES} | {
            "frames": report["frames"],
            "tracked": final["tracked"],
            "scale_pc": 100 * final["scale_error"],
            "final_mm": 1e3 * final["ate_m"],
            "live_mm": 1e3 * self._score(name, out / LIVE_TRAJECTORY)["ate_m"],
        }

    def _score(self, name: str, trajectory: Path) -> Figures:
        return trajectory_scorer(self.tools)(*map(np.loadtxt, (self.data / name / "truth.tum", trajectory)))[
            1
        ]

    def _yardstick(self, done: str) -> Figures:
        print(done, file=sys.stderr)
        self.yardsticks_ms.append(yardstick_ms(self.tools))
        return {"yardstick_ms": sum(self.yardsticks_ms[-2:]) / 2}


def beside_openvins(runs: list[Figures], peer: Figures) -> Rows:
    def middle(key: str, unit: str, peers: float) -> list[str]:
        values = [run[key] for run in runs]
        cells = _compared(median(values), peers, unit)
        return [f"{cells[0]} (worst {_figure(max(values))})", *cells[1:]]

    def cpu(*stages: str) -> list[str]:
        own_ms = median(_frame_ms(run, stages) for run in runs)
        return _cpu(own_ms, runs[0]["yardstick_ms"], peer["frame_ms"], RECORDED_YARDSTICK_MS, "ms")

    return [
        ["ATE, live", *middle("live_mm", "mm", peer["ate_mm"])],
        ["ATE, finished", *middle("final_mm", "mm", peer["ate_mm"])],
        ["Scale error, finished", *middle("scale_pc", "%", peer["scale_pc"])],
        ["CPU a frame, live", *cpu("tracking")],
        ["The same with finishing", *cpu("tracking", "finishing")],
    ]


def beside_surface_peer(run: Figures, peer: Figures) -> Rows:
    scores = [[label, *_scores(run[key], peer[key])] for key, label in SCORES.items() if key in peer]
    cpu = _cpu(run["cpu_s"], run["yardstick_ms"], peer["cpu_s"], RECORDED_YARDSTICK_MS, "s")
    return [*scores, ["CPU, the whole command", *cpu]]


def as_landed(run: Figures, peer: Figures) -> Rows:
    """What the pilot has in flight, against a peer that could run there too."""
    own_s = run["depth_s"] + run["fusion_s"]
    cpu = _cpu(own_s, run["yardstick_ms"], peer["cpu_s"], RECORDED_YARDSTICK_MS, "s")
    return [
        ["F-score at 5 cm, before finishing", *_scores(run["f_landed"], peer["f_score"])],
        ["CPU, depth and fusion alone", *cpu],
    ]


def beside_open3d(run: Figures, peer: Figures) -> Rows:
    def cpu(stages: tuple[str, ...]) -> list[str]:
        return _cpu(_frame_ms(run, stages), run["yardstick_ms"], peer["frame_ms"], peer["yardstick_ms"], "ms")

    return [
        ["ATE, live", *_compared(run["live_mm"], peer["ate_mm"], "mm")],
        ["CPU a frame, live", *cpu(STAGES[:-1])],
        ["The same with finishing", *cpu(STAGES)],
    ]


def whole_run(name: str, true_poses: bool, run: Figures) -> list[str]:
    path = f"{run['tracked']:.3f}", f"{_figure(run['live_mm'])}; {_figure(run['final_mm'])} mm"
    return [
        f"`{name}`{', true poses' if true_poses else ''}",
        f"{run['frames']}",
        *(("", "") if true_poses else path),
        ", ".join(f"{run[key]:.3f}" for key in SCORES if key in run),
        f"{run['cpu_s']:.1f} s",
        ", ".join(f"{run[f'{stage}_s']:.1f}" for stage in STAGES),
        f"{run['peak_mb']:.0f} MB",
    ]


def measured(bench: Bench) -> str:
    """The page's part, in Markdown."""
    cases = [("facade_brick", False), ("facade_brick", True), ("euroc_mh05", False), ("herz_jesu", True)]
    runs = {case: bench.mapped(*case) for case in [*cases, ("icl_kt2", False)]}
    open3d = bench.open3d("icl_kt2")
    groups = {
        (name, "OpenVINS"): beside_openvins(bench.tracked(name), peer) for name, peer in OPENVINS.items()
    }
    groups |= {key: beside_surface_peer(runs[key[0], True], peer) for key, peer in SURFACE_PEERS.items()}
    groups[SGBM] += as_landed(runs["facade_brick", True], SURFACE_PEERS[SGBM])
    groups["icl_kt2", "Open3D"] = beside_open3d(runs["icl_kt2", False], open3d)
    lines = [heading(["Recording", "Peer", "Measure", "Cairn", "The peer", "Ratio"])]
    for (name, peer), (first, *rest) in groups.items():
        lines += [row([f"`{name}`", peer, *first]), *(row(["", "", *cells]) for cells in rest)]
    columns = ["Recording", "Frames", "Tracked", "ATE: live; finished", "Surface, as above", "CPU"]
    lines += ["", _conditions(bench, open3d), "", "Each recording through `cairn map`, once:", ""]
    lines += [heading([*columns, "Tracking, depth, fusion, finishing, s", "Memory"])]
    return "\n".join([*lines, *(row(whole_run(*case, run)) for case, run in runs.items()), ""])


def _conditions(bench: Bench, open3d: Figures) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    now, then = open3d["frame_ms"] / open3d["yardstick_ms"], RECORDED_OPEN3D_MS / RECORDED_YARDSTICK_MS
    return (
        f"Measured on {model[1] if model else os.uname().machine}, with a yardstick of "
        f"{min(bench.yardsticks_ms):.2f} to {max(bench.yardsticks_ms):.2f} ms. The recorded peers' was "
        f"{RECORDED_YARDSTICK_MS} ms.\nAs a check on that unit, Open3D took {now:.0f} yardsticks a frame in "
        f"this run, and {then:.0f} when they were recorded."
    )


def _frame_ms(run: Figures, stages: tuple[str, ...]) -> float:
    return 1e3 * sum(run[f"{stage}_s"] for stage in stages) / run["frames"]


def _scores(own: float, peers: float) -> list[str]:
    return [f"{own:.3f}", f"{peers:g}", f"{own / peers:.2f}"]


def _compared(own: float, peers: float, unit: str) -> list[str]:
    return [f"{_figure(own)} {unit}", f"{_figure(peers)} {unit}", _figure(own / peers)]


def _cpu(
    own: float, own_yardstick_ms: float, peers: float, peers_yardstick_ms: float, unit: str
) -> list[str]:
    """Each side's time by its own clock and in yardsticks. The ratio is that of the yardsticks."""
    sides = [(own, own / own_yardstick_ms), (peers, peers / peers_yardstick_ms)]
    per_ms = 1e3 if unit == "s" else 1
    cells = [f"{_figure(time)} {unit}, {_figure(per_ms * sticks)} yardsticks" for time, sticks in sides]
    return [*cells, _figure(sides[0][1] / sides[1][1])]


def _figure(value: float) -> str:
    """Two significant digits, and three from a hundred on."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 9.95 else f"{value:#.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    reference = parser.parse_args().reference.resolve()
    if not MARKS.search(PAGE.read_text()):
        parser.error(f"{PAGE} has lost the comments between which this writes. They are in MARKS.")
    with workplace(None) as work:
        part = measured(Bench(reference, work))
    PAGE.write_text(MARKS.sub(lambda _: f"\n{part}\n", PAGE.read_text()))
    print(part)


if __name__ == "__main__":
    main()
