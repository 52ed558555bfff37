"""How near `cairn calibrate` comes to simulated rigs, and what it costs."""

import argparse
import pickle
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.fitting import Fit, fit_rig
from cairn_bringup.calibrating.views import Views, gather_views
from cairn_bringup.simulator.faults import Imaging, Imu
from cairn_bringup.simulator.plan import EPOCH_NS, FlightPlan
from cairn_bringup.simulator.waved_bag import waved_imu, waved_pictures
from cairn_bringup.simulator.waving import Hand, HandMotion, Sheet, Waving
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import CairnError
from cairn_core.geometry import invert
from cairn_core.images import compressed_frame
from cairn_core.measurements import IMU, Shot
from cairn_core.rig import Rig
from common.store import add_keep, place_of, workplace
from common.tables import print_heading, print_row


def _flight(readout_s: float = 0.017, exposure_s: float = 0.004, fisheye: bool = False, **more) -> FlightPlan:
    return FlightPlan(imaging=Imaging(fisheye, readout_s, exposure_s), **{"image_rate_hz": 10.0, **more})


_PLAIN = Waving(_flight())
RIGS = {
    "plain": Waving(),
    "fisheye": Waving(_flight(0.0, fisheye=True), hand=Hand(0.28), mount_deg=(0, 90, 0)),
    "wide": Waving(
        _flight(0.0, image_size=(752, 480), time_offset_s=-0.31),
        lens=Camera(Pinhole(752, 480, 455.0, 454.0, 364.0, 251.0), "radtan", (-0.29, 0.075, 2e-4, 1e-4)),
        mount_deg=(180, 0, 0),
    ),
    "narrow": Waving(
        _flight(0.023),
        hand=Hand(0.75, tilt=0.7, turn=0.7),
        lens=Camera(
            Pinhole(640, 480, 1050.0, 1050.0, 311.0, 247.0), "radtan", (0.12, -0.4, -1e-3, 1e-3, 0.0)
        ),
    ),
    "1080p": Waving(
        _flight(0.033, image_size=(1920, 1080), imu=Imu(1000)), duration_s=30, mount_deg=(40, -70, 110)
    ),
    "cheap": Waving(
        _flight(0.047, 0.015, time_offset_s=0.15, imu=Imu(50, jitter_s=0.002, gyro_step_rad_s=0.001)),
        sheet=Sheet(square_m=0.0188, bend_m=0.003, light=0.15, lean_deg=90),
        imu_error=0.01,
        stamp_jitter_s=0.004,
    ),
    "careless": Waving(_flight(0.017, 0.01), 25.0, Hand(0.6, 0.7, 0.7, 0.4, 0.4, slant=0.6, reach=1.4)),
    "prompted": Waving(_flight(), 65.0, Hand(prompted=True)),
    "no-imu": _PLAIN,
    # These lack something.
    "turn-only": replace(_PLAIN, duration_s=35, hand=Hand(tilt=0.03, roll=0.03)),
    "no-push": replace(_PLAIN, duration_s=35, hand=Hand(push=0, slant=0)),
    "centred": replace(_PLAIN, duration_s=35, hand=Hand(0.5, reach=0)),
    "slow": replace(_PLAIN, duration_s=35, hand=Hand(pace=0.15)),
    "far": replace(_PLAIN, duration_s=35, hand=Hand(1.3)),
    "blurred": Waving(_flight(0.017, 0.04), 35, Hand(pace=2)),
}
# Each error, its unit, and the field of `Sigmas` that is about it.
_ERRORS = {
    "focal_pc": (100, "focal"),
    "centre_px": (1, "centre_px"),
    "mount_deg": (1, "mount_deg"),
    "lever_mm": (1e3, "lever_m"),
    "offset_ms": (1e3, "offset_s"),
    "readout_ms": (1e3, "readout_s"),
}


def errors(found: Rig, truth: Rig) -> dict[str, float]:
    """By the names of `Sigmas`' fields."""
    lens, true = found.camera.pinhole, truth.camera.pinhole
    figures = {
        "focal": max(abs(lens.fx / true.fx - 1), abs(lens.fy / true.fy - 1)),
        "centre_px": float(np.hypot(lens.cx - true.cx, lens.cy - true.cy)),
        "readout_s": abs(found.camera.readout_s - truth.camera.readout_s),
    }
    if found.has_imu:
        mount, true_mount = found.body_from_camera, truth.body_from_camera
        figures["mount_deg"] = np.degrees(
            Rotation.from_matrix(mount[:3, :3].T @ true_mount[:3, :3]).magnitude()
        )
        figures["lever_m"] = float(np.linalg.norm(mount[:3, 3] - true_mount[:3, 3]))
        figures["offset_s"] = abs(found.time_offset_s - truth.time_offset_s)
    return figures


def stored_views(store: Path, waving: Waving) -> tuple[Views, float]:
    """And the CPU time of decoding and searching the pictures."""
    path = place_of(store, waving)
    if not path.exists():
        shots = [
            Shot(stamp, partial(compressed_frame, stamp, jpeg)) for stamp, jpeg in waved_pictures(waving)
        ]
        gather_views(shots[:3], [])  # loads the kernels
        imu, started_s = waved_imu(waving), time.process_time()
        views = gather_views([*shots, *imu], [])
        path.write_bytes(pickle.dumps((views, time.process_time() - started_s)))
    return pickle.loads(path.read_bytes())


def random_rig(seed: int) -> tuple[Waving, Views]:
    """Any lens, mount and half-hearted motion. Corners are not drawn but worked out, on a flawed print."""
    random = np.random.default_rng(seed)
    some, either = random.uniform, random.choice
    fisheye = some() < 0.3
    focal_px = some(200, 330) if fisheye else some(380, 900)
    pinhole = Pinhole(640, 480, focal_px, focal_px * some(0.995, 1.005), some(305, 335), some(225, 255))
    k1 = some(-0.25, 0.1)
    terms = (
        random.normal(0, (0.02, 0.005, 0.001, 0)) if fisheye else (k1, -0.4 * k1, *random.normal(0, 5e-4, 2))
    )
    lens = Camera(pinhole, "equidistant" if fisheye else "radtan", tuple(terms))
    imu = Imu(either([50, 100, 200, 400]), jitter_s=some(0, 0.001))
    flight = _flight(either([0, some(0.005, 0.06)]), seed=seed, time_offset_s=some(-0.5, 0.5), imu=imu)
    shares = [either([0.03, some(0.2, 1.2)], p=(0.15, 0.85)) for _ in range(5)]
    hand = Hand(some(0.8, 1.5) * focal_px / 1100, *shares, reach=some(0.5, 1.3), pace=some(0.5, 1.5))
    mount_deg = tuple(Rotation.from_quat(random.normal(size=4)).as_rotvec(degrees=True))
    waving = Waving(flight, some(20, 60), hand, Sheet(lean_deg=either([0, 90])), lens, mount_deg, 0.007)

    (x, y, _), motion, times_s = board.CORNERS.T, HandMotion(waving), np.arange(0.1, waving.duration_s, 0.1)
    sheet_m = board.SQUARE_M * board.CORNERS + random.normal(0, 3e-5, board.CORNERS.shape)
    sheet_m[:, 2] += 5e-4 * np.sin(some(0.2, 0.7) * x + some(-0.7, 0.7) * y + some(0, 6))
    rows_s, pixels = np.linspace(-0.5, 0.5, 3) * flight.imaging.readout_s, np.zeros((len(times_s), len(x), 2))
    poses = invert(motion.board_from_camera(times_s[:, None] + rows_s))[..., :3, :]
    top, middle, bottom = (poses @ np.insert(sheet_m, 3, 1.0, axis=1).T).transpose(1, 0, 3, 2)
    for _ in range(5):
        down = np.clip(pixels[..., 1:] / 239.5 - 1, -1, 1)
        points = middle + down * (bottom - top) / 2 + down**2 * ((top + bottom) / 2 - middle)
        pixels = lens.project(points.reshape(-1, 3)).reshape(pixels.shape)
    ahead = points[..., 2] > (0.1 if fisheye else 0.6) * np.linalg.norm(points, axis=2)
    pixels += random.normal(0, some(0.05, 0.25), pixels.shape)
    taken_s = times_s * (1 + random.normal(0, 5e-5)) + random.normal(0, either([0, 0.003]), len(times_s))
    stamps_s = taken_s - np.mean(taken_s - times_s) - flight.time_offset_s
    samples = np.array(waved_imu(waving), IMU)
    felt = (samples["stamp_ns"] - EPOCH_NS) * 1e-9, np.hstack([samples["gyro_rad_s"], samples["accel_m_s2"]])
    views = Views((640, 480), stamps_s, pixels, 0 * times_s, stamps_s, stamps_s, *felt)
    return waving, views.keeping(ahead & (abs(pixels - (319.5, 239.5)) < (315, 235)).all(axis=2))[0]


def run(store: Path, name: str, seed: int) -> tuple[Fit, dict[str, float], float, float]:
    if name == "random":
        (waving, views), finding_s = random_rig(seed), np.nan
    else:
        waving = replace(RIGS[name], flight=replace(RIGS[name].flight, seed=seed))
        views, finding_s = stored_views(store, waving)
    if name == "no-imu":
        views = replace(views, imu_times_s=np.empty(0), imu_readings=np.empty((0, 6)))
    started_s = time.process_time()
    fit = fit_rig(views)
    return fit, errors(fit.rig, waving.rig), finding_s, time.process_time() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*RIGS, "random"], default=list(RIGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    add_keep(parser)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    columns = ["rig", "written", "model", "error_px", *_ERRORS, "worst_sigmas", "finding_s", "fitting_s"]
    print_heading(columns)
    refusals = []
    with workplace(given.keep) as store:
        for name in given.only:
            rows, models = [], set()
            for seed in given.seeds:
                try:
                    fit, missed, *cpu_s = run(store, name, seed)
                except CairnError as error:
                    refusals.append(f"\n{name}, seed {seed}: {error}")
                    continue
                sigmas = max(miss / getattr(fit.sigmas, key) for key, miss in missed.items())
                misses = [unit * missed.get(key, np.nan) for unit, key in _ERRORS.values()]
                rows.append([fit.error_px, *misses, sigmas, *cpu_s])
                models.add(fit.rig.camera.model)
            worst = [f"{value:.2g}".replace("nan", "") for value in np.max(rows, axis=0)] if rows else []
            cells = [name, f"{len(rows)} of {len(given.seeds)}", ", ".join(sorted(models)), *worst]
            print_row(cells)
    print(*refusals, sep="\n")


if __name__ == "__main__":
    main()
