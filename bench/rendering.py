"""How fast the renderer is as the map grows, and how alike its pictures are."""

import argparse
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, make_pose, transform_points
from cairn_core.scan import Scan
from cairn_core.surfels import fit_to_show, gather, join, moved, select
from cairn_core.walls import main_wall
from cairn_render.backends import CpuBackend
from cairn_render.raster import Canvas
from cairn_render.scene import Scene
from cairn_render.vulkan.backend import VulkanBackend
from common import reference
from common.reference import add_reference
from common.tables import print_heading, print_row

VIEW = Pinhole(640, 480, 520.0, 520.0, 319.5, 239.5)
# The camera's bearing from the building and its height, in degrees.
BEARINGS = {"front": (2, 0), "corner": (35, 10), "above": (160, 30)}
ALIKE_LEVELS = 8


class Facade:
    """A finished scan's submaps, cut down to its main wall, with their poses in that wall's frame."""

    def __init__(self, folder):
        with Scan(folder) as scan:
            submaps, poses = list(scan.submaps("final")), scan.poses("final")
        wall = main_wall(gather(submaps, poses, poses.main_segment()), poses.map_from_camera)
        self.arrays, self.poses = [], []
        for submap in submaps:
            pose = invert(wall.map_from_wall) @ poses.map_from_camera[submap.key.keyframe]
            off_wall_m = np.abs(transform_points(pose, submap.surfels["position_m"])[:, 2])
            kept = fit_to_show(submap.surfels) & (off_wall_m < 0.15 * wall.distance_m)
            self.arrays.append(select(submap.surfels, kept))
            self.poses.append(pose)
        self.surfels = join(map(moved, self.poses, self.arrays))
        self.corner_m, far_m = np.quantile(self.surfels["position_m"][:, :2], [0.005, 0.995], axis=0)
        self.size_m = far_m - self.corner_m


class Building:
    """Four walls of copies of a facade, with exactly so many surfels: the top storey is left unfinished."""

    def __init__(self, facade, count):
        width_m, height_m = facade.size_m
        copies = count / len(facade.surfels)
        columns = max(round(np.sqrt(copies / 4 * height_m / width_m * 1.3)), 1)
        storeys = int(np.ceil(copies / 4 / columns))
        self.side_m, self.height_m = columns * width_m, storeys * height_m
        self.arrays, poses = [], []
        for storey, side, column in product(range(storeys), (0, 3, 1, 2), range(columns)):
            at_m = np.array([column * width_m - self.side_m / 2, self.height_m / 2 - (storey + 1) * height_m])
            placed = turn(90 * side, 0) @ make_pose(
                np.eye(3), np.append(at_m - facade.corner_m, -self.side_m / 2)
            )
            for surfels, pose in zip(facade.arrays, facade.poses, strict=True):
                self.arrays.append(surfels[:count])
                poses.append(placed @ pose)
                count -= len(self.arrays[-1])
        self.poses = np.array(poses)

    def scene(self, backend):
        scene = Scene(backend)
        for number, surfels in enumerate(self.arrays):
            scene.put(number, surfels)
        return scene

    def camera_from_arrays(self, bearing):
        """From as near as shows all of it."""
        half_m = np.array([self.side_m, self.height_m, self.side_m]) / 2
        x, y, z = transform_points(turn(*bearing), half_m * list(product((-1, 1), repeat=3))).T
        distance_m = np.maximum(VIEW.fx * abs(x) / VIEW.cx - z, VIEW.fy * abs(y) / VIEW.cy - z).max()
        return make_pose(np.eye(3), np.array([0, 0, distance_m])) @ turn(*bearing) @ self.poses


def turn(yaw_deg, pitch_deg):
    return make_pose(Rotation.from_euler("yx", [yaw_deg, pitch_deg], degrees=True).as_matrix(), np.zeros(3))


def timed(work, repeats, clock=time.process_time):
    """The median in milliseconds, after one run that is not counted, and the result."""
    result, spent_s = work(), []
    for _ in range(repeats):
        began_s = clock()
        work()
        spent_s.append(clock() - began_s)
    return 1000 * np.median(spent_s), result


def frame(scene, poses, thinned=True):
    """The time for a whole frame, from the poses to colours on the host, and its picture."""

    def work():
        picture = scene.draw(poses, VIEW, thinned=thinned)
        picture.rgb()
        return picture

    # A GPU's time is no CPU time.
    return timed(work, 5 if thinned else 1, time.perf_counter if scene.backend.is_gpu else time.process_time)


def alike(one, other):
    return (cv2.absdiff(one.rgb(), other.rgb()) <= ALIKE_LEVELS).all(axis=2)


def new_holes(picture, whole):
    """Pixels that see through a surface, or to nothing, where it covered them and all their neighbours."""
    depth_m, whole_m = (np.where(p.covered, p.depth_m(), np.float32(1e9)) for p in (picture, whole))
    return np.count_nonzero(depth_m > 1.05 * cv2.dilate(whole_m, np.ones((3, 3))))


def against_quads(facade):
    columns = ["View", "Every quad, ms", "Cairn, ms", "Faster", "Against 500,000", "Drawn", "Alike"]
    print_heading([*columns, "Alike, of covered", "New holes", "Vulkan and CPU agree, of covered"])
    building, small, pictures = Building(facade, 5_000_000), Building(facade, 500_000), []
    with (
        closing(VulkanBackend(0)) as plain,
        closing(VulkanBackend()) as one,
        closing(VulkanBackend()) as other,
    ):
        quads, scene, on_cpu = map(building.scene, (plain, one, CpuBackend()))
        small_scene = small.scene(other)
        for name, bearing in BEARINGS.items():
            poses = building.camera_from_arrays(bearing)
            (quads_ms, whole), (own_ms, picture) = frame(quads, poses, thinned=False), frame(scene, poses)
            small_ms, same = frame(small_scene, small.camera_from_arrays(bearing))[0], alike(picture, whole)
            times = [
                f"{quads_ms:.0f}",
                f"{own_ms:.0f}",
                f"{quads_ms / own_ms:.1f}x",
                f"{own_ms / small_ms:.2f}x",
            ]
            shares = [picture.surfels_drawn / 5e6, same.mean(), same[whole.covered].mean()]
            agreed = f"{alike(picture, on_cpu.draw(poses, VIEW))[whole.covered].mean():.2%}"
            holes = str(new_holes(picture, whole))
            print_row([name, *times, *(f"{share:.1%}" for share in shares), holes, agreed])
            pictures.append(np.vstack([picture.rgb(), whole.rgb()]))
    return np.hstack(pictures)


def growth(facade, counts):
    print_heading(["Surfels", "Drawn", "Of them as quads", "Vulkan, ms", "CPU rasteriser, ms"])
    for count in counts:
        building = Building(facade, count)
        poses = building.camera_from_arrays(BEARINGS["corner"])
        with closing(VulkanBackend()) as vulkan:
            vulkan_ms, picture = frame(building.scene(vulkan), poses)
            quads = vulkan.quads_drawn
        cpu_ms, _ = frame(building.scene(CpuBackend()), poses)
        cells = [
            f"{count:,}",
            f"{picture.surfels_drawn:,}",
            f"{quads:,}",
            f"{vulkan_ms:.0f}",
            f"{cpu_ms:.1f}",
        ]
        print_row(cells)


def rasteriser(facade, yardstick_ms):
    """With no thinning: every one of the surfels is in view, and is drawn."""
    print_heading(["261,000 surfels, median radius", "CPU rasteriser, ms", "Yardsticks"])
    surfels = join([facade.surfels] * 3)[:261_000]
    x, y, z = surfels["position_m"].T
    distance_m = np.maximum(VIEW.fx * abs(x) / VIEW.cx - z, VIEW.fy * abs(y) / VIEW.cy - z).max()
    for radius_px in (0.4, 0.7, 1.5, 3.0):
        surfels["radius_m"] *= radius_px * distance_m / VIEW.fx / np.median(surfels["radius_m"])

        def work():
            canvas = Canvas(VIEW)
            canvas.draw(surfels, make_pose(np.eye(3), np.array([0, 0, distance_m])))
            canvas.colour()

        spent_ms, _ = timed(work, 15)
        print_row([f"{radius_px} px", f"{spent_ms:.1f}", f"{spent_ms / yardstick_ms:.1f}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    parser.add_argument("scan", type=Path, help="a finished scan of a facade, to make the buildings of")
    parser.add_argument("--counts", type=float, nargs="*", default=[0.5, 1, 2, 5, 10, 20], help="in millions")
    parser.add_argument(
        "--picture", type=Path, help="where to save Cairn's pictures above those of every quad"
    )
    given = parser.parse_args()
    cv2.setNumThreads(1)
    facade, yardstick_ms = Facade(given.scan), reference.yardstick_ms(given.reference / "tools")
    with closing(VulkanBackend()) as vulkan:
        print(f"{vulkan.name}; a yardstick is {yardstick_ms} ms.\n")
    picture = against_quads(facade)
    if given.picture:
        cv2.imwrite(str(given.picture), picture[..., ::-1])
    print()
    growth(facade, [round(millions * 1e6) for millions in given.counts])
    print()
    rasteriser(facade, yardstick_ms)


if __name__ == "__main__":
    main()
