"""Times every command, export, page and service, on flights that nothing was tuned on.

Each cell is CPU seconds and peak megabytes for a command, and seconds of waiting for the page or a service.
Parts take the first one's scan, so with --keep they can be run apart.
"""

import argparse
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh

from common import projector_trials, timed_page, timed_services
from common.runs import apart, cairn, map_arguments
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row
from common.unseen_flights import FLIGHTS

Cells = Iterator[tuple[str, str]]


def cost(*arguments: object) -> str:
    spent = apart(cairn, *arguments)
    return f"{spent['cpu_s']:.1f} s, {spent['peak_mb']:.0f} MB"


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def copied(work: Path, name: str) -> Path:
    return shutil.copytree(work / "scan", fresh(work / name))


def mapping(flight: Path, work: Path) -> Cells:
    yield "`map`", cost(*map_arguments(flight, fresh(work / "scan")))


def tracking(flight: Path, work: Path) -> Cells:
    yield "`doctor`", cost("doctor", flight / "bag", "--set=depth.model=none", f"--out={work / 'none'}")
    yield "`track`", cost("track", flight / "bag", "--out", fresh(work / "track"))


def finishing(_flight: Path, work: Path) -> Cells:
    yield "`finish`", cost("finish", copied(work, "finished"))


def outputs(_flight: Path, work: Path) -> Cells:
    for backend in ("cpu", "vulkan"):
        yield (
            f"`render`, {backend}",
            cost("render", work / "scan", f"--out={work}/a.png", "--backend", backend),
        )
    yield "`export`", cost("export", work / "scan", "--out", show := fresh(work / "show"))
    picks = "--points", write_picks(show), "--size=1920x1080"
    yield "`projector`", cost("projector", show, "one", *picks, "--artwork", show / "mesh.jpg")


def write_picks(show: Path) -> Path:
    """Eight vertices from all over the main wall, as a made-up projector sees them."""
    x, y, z = trimesh.load_mesh(show / "mesh.glb").vertices.T
    wall_m, rng = np.column_stack([x, -z, y])[abs(z) < 0.3], np.random.default_rng(0)
    width_m, _, height_m = wall_m.max(0)
    spots_m = [(u * width_m, 0, v * height_m) for u in (0.1, 0.4, 0.6, 0.9) for v in (0.2, 0.8)]
    points_m = wall_m[[np.linalg.norm(wall_m - spot_m, axis=1).argmin() for spot_m in spots_m]]
    pixels = projector_trials.random_projector(rng, width_m, height_m).pixels(points_m)
    header = "blender_x,blender_y,blender_z,projector_x,projector_y"
    np.savetxt(show / "picks.csv", np.hstack([points_m, pixels]), "%.3f", ",", header=header, comments="")
    return show / "picks.csv"


def page(_flight: Path, work: Path) -> Cells:
    for name, waited_s in timed_page.waits_s(work / "scan"):
        yield f"`view`: {name}", f"{waited_s:.2f} s"


def services(flight: Path, work: Path) -> Cells:
    for name, waited_s in timed_services.waits_s(copied(work, "resumed"), flight / "bag"):
        yield f"Nodes: {name}", f"{waited_s:.3f} s"


def refining(_flight: Path, work: Path) -> Cells:
    yield "`refine`", cost("refine", copied(work, "refined"))


def replay(flight: Path, work: Path) -> Cells:
    arguments = f"bag:={flight / 'bag'}", f"out:={fresh(work / 'replayed')}", "model:=none"
    yield "`launch replay` (the largest process)", cost("launch", "replay", *arguments)


PARTS = {
    part.__name__: part for part in (mapping, tracking, finishing, outputs, page, services, refining, replay)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", nargs="+", choices=FLIGHTS, default=list(FLIGHTS))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    add_keep(parser)
    given = parser.parse_args()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    print(f"`cairn --help`: {min(cairn('--help')['wall_s'] for _ in range(5)):.2f} s\n")
    print_heading(["", *given.flights])
    with workplace(given.keep) as store:
        flights = {name: stored_flight(store, FLIGHTS[name]) for name in given.flights}
        for part in given.only:
            rows = defaultdict(list)
            for name, flight in flights.items():
                for row, cell in PARTS[part](flight, store / name):
                    rows[row].append(cell)
            for row, cells in rows.items():
                print_row([row, *cells])


if __name__ == "__main__":
    main()
