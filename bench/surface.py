"""How true an export's mesh and elevation are, and what they cost."""

import json
import runpy
import tempfile
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial.distance import pdist

from cairn_bringup.simulator.plan import DEMO
from cairn_bringup.simulator.scenes import ROUND, SCENES
from common.cases import case_parser
from common.reference import yardstick_ms
from common.runs import apart, cairn, mapped
from common.store import stored_flight, workplace
from common.tables import print_heading, print_row

_PLANS = {"demo": DEMO, "strip": SCENES["strip"], "round": ROUND}
_SCORES = ("f_score", "precision", "recall", "relief_recall")
_LONG_M = 5.0
_REACH_PX = 5
# The openings of facade_brick's true mesh, from its top left: left, right, top and bottom.
_WINDOWS_M = [(0.8 + x, 2.2 + x, 2.9 + z, 1.02 + z) for z in (7.2, 3.6, 0) for x in range(0, 18, 3)]


def scores(tools: Path, truth: Path, run: Path, out: Path) -> tuple[int, dict, dict]:
    """The vertices of mesh.obj as trimesh reads it, its scores, and those of the run's surfels."""
    mesh, scorer = trimesh.load_mesh(out / "mesh.obj"), runpy.run_path(str(tools / "score.py"))
    mesh.apply_transform(
        np.linalg.inv(json.loads((out / "export.json").read_text())["file_from_map"]["mesh.obj"])
    )
    fit, _ = scorer["score_trajectory"](np.loadtxt(truth / "truth.tum"), np.loadtxt(run / "trajectory.tum"))
    with tempfile.TemporaryDirectory() as scratch:
        trimesh.Trimesh(mesh.vertices, mesh.faces).export(placed := Path(scratch) / "mesh.ply")
        points = [scorer["read_surface"](path, fit, 0.025)[0] for path in (placed, run / "surfels.ply")]
    return len(mesh.vertices), *(scorer["score_surface"](truth, each, 0.05) for each in points)


def length_errors(out: Path) -> np.ndarray:
    """Between facade_brick's window corners, as shares. Only the picture and its stated scale are used."""
    m_per_px = json.loads((out / "export.json").read_text())["walls"][0]["mm_per_px"] / 1e3
    blue, _, red, alpha = cv2.split(cv2.imread(str(out / "elevation.png"), cv2.IMREAD_UNCHANGED))
    glass = ((blue > 1.1 * red) & (alpha > 0)).view(np.uint8)
    bars = np.ones((round(0.2 / m_per_px) | 1,) * 2, np.uint8)
    glass = cv2.morphologyEx(cv2.morphologyEx(glass, cv2.MORPH_CLOSE, bars), cv2.MORPH_OPEN, bars)
    _, windows, boxes, middles = cv2.connectedComponentsWithStats(glass)
    numbers = [n for n in range(1, len(boxes)) if boxes[n, cv2.CC_STAT_AREA] * m_per_px**2 > 1]
    numbers.sort(key=lambda n: (round(middles[n, 1] * m_per_px / 3.6 - 0.3), middles[n, 0]))
    found_m = []
    for number in numbers:
        columns, rows = (
            np.flatnonzero((sums := (windows == number).sum(axis)) > sums.max() / 2) for axis in (0, 1)
        )
        across, down = red[rows[10:-10]], red[:, columns[10:-10]].T
        sides = (across, columns[0]), (across, columns[-1] + 1), (down, rows[0]), (down, rows[-1] + 1)
        found_m.append([m_per_px * _edge_px(lines, near) for lines, near in sides])
    found_m, true_m = (
        pdist(np.array(sides)[:, [0, 2, 1, 2, 0, 3, 1, 3]].reshape(-1, 2)) for sides in (found_m, _WINDOWS_M)
    )
    return np.abs(found_m / true_m - 1)[true_m >= _LONG_M]


def _edge_px(lines: np.ndarray, near: int) -> float:
    """Where the lines' median passes halfway from the level on one side to that on the other."""
    profile = np.median(lines[:, near - _REACH_PX : near + _REACH_PX], axis=0)
    return near - _REACH_PX + np.clip((profile - profile[-1]) / (profile[0] - profile[-1]), 0, 1).sum()


def main() -> None:
    names = ["facade_brick", *_PLANS]
    given = case_parser(__doc__, names, names[:-1]).parse_args()
    tools = given.reference / "tools"
    print(f"Yardstick: {yardstick_ms(tools):.1f} ms. Scores are the mesh's, and in brackets the surfels'.\n")
    print_heading(["Case", "F-score", "Precision", "Recall", "Relief", "Vertices", "CPU, s", "Memory, MB"])
    with workplace(given.keep) as store:
        for name in given.only:
            truth = stored_flight(store, _PLANS[name]) if name in _PLANS else given.reference / "data" / name
            run, out = mapped(store / name, [truth]), store / f"{name}-export"
            if name == names[0]:
                cairn("export", run, "--out", out)  # compiles the kernels
            costs = cairn("export", run, "--out", out)
            vertices, mesh, surfels = apart(scores, tools, truth, run, out)
            cells = [f"{mesh[score]:.3f} ({surfels[score]:.3f})" for score in _SCORES]
            print_row(
                [f"`{name}`", *cells, f"{vertices:,}", f"{costs['cpu_s']:.0f}", f"{costs['peak_mb']:.0f}"]
            )
        if names[0] in given.only:
            errors = 100 * length_errors(store / f"{names[0]}-export")
            print()
            print_heading([f"Lengths of {_LONG_M:g} m or more", "Median error, %", "95 %", "Worst"])
            print_row([f"{len(errors):,}", *(f"{e:.2f}" for e in np.quantile(errors, [0.5, 0.95, 1]))])


if __name__ == "__main__":
    main()
