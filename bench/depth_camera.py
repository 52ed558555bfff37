"""The depth-camera mode: on icl_kt2, and on simulated Kinect recordings, beside Open3D's dense SLAM."""

import argparse
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup import run_folder
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.simulator.camera import make_mount
from cairn_bringup.simulator.scenes import SCENES
from cairn_core.geometry import Pose, invert, pose_from_row, row_from_pose
from cairn_core.measurements import Frame
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_core.tum import read_poses
from cairn_render.raster import Canvas
from cairn_tracking.changes import misfit
from common.reference import add_reference, run_open3d, trajectory_scorer
from common.rooms import WALKS
from common.runs import cairn, report_of
from common.store import add_keep, stored, stored_flight, workplace
from common.tables import print_heading, print_row

PAIRS = ((10, 50), (10, 100), (10, 160), (10, 200))  # frames, counted from 1
COLOURS = {"truth": (0, 0, 0), "Open3D": (40, 130, 240), "Cairn": (200, 90, 20)}  # BGR


class Bench:
    def __init__(self, reference: Path, out: Path, store: Path):
        self.tools, self.icl, self.out, self.store = (
            reference / "tools",
            reference / "data/icl_kt2",
            out,
            store,
        )

    def pairs(self) -> None:
        """Two frames alone, as a recording of their own."""
        true = read_poses(self.icl / "truth.tum")[1]
        print_heading(["Frames", "Apart", "Error, mm", "Error, degrees"])
        for pair in PAIRS:
            rows, name = [number - 1 for number in pair], "pair_{}_{}".format(*pair)
            run = self._cairn("map", _excerpt(self.icl, rows, self.out / f"{name}_input"), name)
            found, moved = read_poses(run / run_folder.TRAJECTORY)[1], invert(true[rows[0]]) @ true[rows[1]]
            cells = ["reported as failed", ""]
            if len(found) == 2:
                turn_deg, shift_m = _sizes(misfit(moved, invert(found[0]) @ found[1]))
                cells = [f"{1e3 * shift_m:.2f}", f"{turn_deg:.3f}"]
                self._draw_map(run, found[[0, 1]], name)
            turn_deg, shift_m = _sizes(misfit(np.eye(4), moved))
            print_row(["{} and {}".format(*pair), f"{shift_m:.2f} m, {turn_deg:.0f} degrees", *cells])

    def fusion(self) -> None:
        """The map, drawn at every frame's pose, against that frame's depth."""
        recording = open_recording(self.icl, [], None, ReadingSettings())
        depths_m = np.array(
            [m.depth.depth_m for m in recording.measurements() if isinstance(m, Frame) and m.depth]
        )
        print_heading(["Poses", "Surfels", "Share of all samples", "Pixels covered", "Median error, mm"])
        for name, options in (("true", ["--poses", str(self.icl / "truth.tum")]), ("tracked", [])):
            run = self._cairn("map", self.icl, f"fusion_{name}", options)
            poses, count = read_poses(run / run_folder.TRAJECTORY)[1], report_of(run)["surfels"]
            drawn_m = np.array([canvas.depth_m() for canvas in _drawn(run, poses)])
            both = (drawn_m > 0) & (depths_m > 0)
            covered, median_m = (
                both.sum() / np.count_nonzero(depths_m),
                np.median(np.abs(drawn_m - depths_m)[both]),
            )
            print_row(
                [
                    name,
                    f"{count:,}",
                    f"{count / depths_m.size:.4f}",
                    f"{covered:.2%}",
                    f"{1e3 * median_m:.2f}",
                ]
            )
            self._draw_map(run, poses[[0, len(poses) // 2, -1]], f"fusion_{name}")

    def flights(self) -> None:
        """Open3D's peer takes neither an IMU nor a lens with distortion."""
        print_heading(
            ["Flight", "IMU", "ATE live, mm", "Landed", "Final", "Tilt, degrees", "CPU, ms a frame"]
        )
        for name in ("kinect", "kinect_blank"):
            folder = stored_flight(self.store, SCENES[name])
            for imu in (True, False):
                run = self._cairn("map", folder / "bag", name, [] if imu else ["--set", "reading.imu=none"])
                truth = np.loadtxt(folder / "truth.tum")
                if not imu:  # the body is then the camera
                    truth[:, 1:] = row_from_pose(pose_from_row(truth[:, 1:]) @ make_mount())
                score = trajectory_scorer(self.tools)(truth, np.loadtxt(run / run_folder.TRAJECTORY))[1]
                cells = [*self._errors(truth, run), f"{score['tilt_deg']:.2f}", f"{_cpu_ms(run):.1f}"]
                print_row([name, "yes" if imu else "no", *cells])

    def rooms(self) -> None:
        errors = ["ATE live, mm", "Landed", "Final", "Open3D"]
        print_heading(
            ["Recording", "Tracked", *errors, "CPU, ms a frame", "Open3D", "Share", "With finishing"]
        )
        for name, walk in WALKS.items():
            folder = stored(self.store, walk, walk.write)
            run, truth = self._cairn("map", folder, name), np.loadtxt(folder / "truth.tum")
            paths, own_ms = {"truth": truth, "Cairn": np.loadtxt(run / run_folder.TRAJECTORY)}, _cpu_ms(run)
            cells = ["stops", f"{own_ms:.1f}", "", "", ""]
            with suppress(subprocess.CalledProcessError):
                peer_ms = run_open3d(self.tools, folder, run / "open3d.tum")
                paths["Open3D"] = np.loadtxt(run / "open3d.tum")
                shares = [f"{ms / peer_ms:.3f}" for ms in (own_ms, _cpu_ms(run, "finishing"))]
                cells = [self._ate(truth, paths["Open3D"]), f"{own_ms:.1f}", f"{peer_ms:.0f}", *shares]
            tracked = len(paths["Cairn"]) / len(truth)
            print_row([name, f"{tracked:.0%}", *self._errors(truth, run), *cells])
            self._draw_paths(paths, name)
            self._draw_map(run, pose_from_row(paths["Cairn"][[0, len(paths["Cairn"]) // 2, -1], 1:]), name)

    def _cairn(self, command: str, recording: Path, name: str, options: Sequence[str] = ()) -> Path:
        run = self.out / name
        cairn(command, recording, "--out", run, "--overwrite", "--set", "depth.model=none", *options)
        return run

    def _errors(self, truth: np.ndarray, run: Path) -> list[str]:
        files = (
            run_folder.LIVE_TRAJECTORY,
            f"{run_folder.LANDED}/{run_folder.TRAJECTORY}",
            run_folder.TRAJECTORY,
        )
        return [self._ate(truth, np.loadtxt(run / file)) for file in files]

    def _ate(self, truth: np.ndarray, path: np.ndarray) -> str:
        error_mm = 1e3 * trajectory_scorer(self.tools)(truth, path)[1]["ate_m"]
        return f"{error_mm:.{2 if error_mm < 1 else 1 if error_mm < 100 else 0}f}"

    def _draw_map(self, run: Path, poses: Pose, name: str) -> None:
        """Colour above normals."""
        views = [
            np.vstack([c.colour(), (127.5 * (1 - c.normal())).astype(np.uint8)]) for c in _drawn(run, poses)
        ]
        run_folder.write_png(self.out / f"{name}.png", np.hstack(views))

    def _draw_paths(self, paths: dict[str, np.ndarray], name: str) -> None:
        """From above, each after its rigid fit to the truth."""
        truth, picture = paths["truth"], np.full((800, 800, 3), 255, np.uint8)
        middle_m, px_per_m = (
            (truth[:, 1:3].min(0) + truth[:, 1:3].max(0)) / 2,
            600 / np.ptp(truth[:, 1:3], 0).max(),
        )
        for row, (label, colour) in enumerate(COLOURS.items()):
            if (path := paths.get(label)) is not None:
                turn = trajectory_scorer(self.tools)(truth, path)[0][1]
                true_m = np.array([np.interp(path[:, 0], truth[:, 0], axis) for axis in truth[:, 1:4].T])
                points_m = (path[:, 1:4] - path[:, 1:4].mean(0)) @ turn.T + true_m.mean(1)
                pixels = 400 + (points_m[:, :2] - middle_m) * (px_per_m, -px_per_m)
                cv2.polylines(
                    picture, [np.rint(16 * pixels).astype(np.int32)], False, colour, 1, cv2.LINE_AA, 4
                )
                cv2.putText(picture, label, (20, 30 + 25 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour)
        cv2.putText(
            picture, f"{800 / px_per_m:.2f} m across", (20, 780), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0)
        )
        cv2.imwrite(str(self.out / f"{name}_trajectory.png"), picture)


def _excerpt(source: Path, rows: list[int], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    shutil.copyfile(source / "camera.yaml", folder / "camera.yaml")
    for listing in ("rgb.txt", "depth.txt"):
        lines = [line.split() for line in (source / listing).read_text().splitlines() if line[0] != "#"]
        (folder / listing).write_text(
            "".join(f"{lines[r][0]} {source.absolute() / lines[r][1]}\n" for r in rows)
        )
    return folder


def _drawn(run: Path, poses: Pose) -> list[Canvas]:
    with Scan(run) as scan:
        final, view = scan.poses("final"), scan.rig().camera.pinhole
        surfels = gather(scan.submaps("final"), final, final.main_segment())
    canvases = [Canvas(view) for _ in poses]
    for canvas, pose in zip(canvases, poses, strict=True):
        canvas.draw(surfels, invert(pose))
    return canvases


def _sizes(change: np.ndarray) -> tuple[float, float]:
    return float(np.degrees(np.linalg.norm(change[:3]))), float(np.linalg.norm(change[3:]))


def _cpu_ms(run: Path, *more: str) -> float:
    """Tracking, depth and fusion's for each frame. Like the peer's, it leaves reading out."""
    report = report_of(run)
    return (
        1e3 * sum(report["cpu_s"][part] for part in ("tracking", "depth", "fusion", *more)) / report["frames"]
    )


def main() -> None:
    parts = ["pairs", "fusion", "rooms", "flights"]
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    parser.add_argument("out", type=Path, help="gets the runs and their pictures")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    add_keep(parser)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    with workplace(given.keep) as store:
        for part in given.only:
            getattr(Bench(given.reference, given.out, store), part)()
            print()


if __name__ == "__main__":
    main()
