"""How near `cairn calibrate` comes to simulated rigs, and what it costs. See docs/calibrating.md."""

import argparse
import hashlib
import pickle
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating.fitting import Fit, fit_rig
from cairn_bringup.calibrating.views import Views, gather_views
from cairn_bringup.recordings.source import Shot
from cairn_bringup.simulator.faults import Imaging, Imu
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.waved_bag import waved_imu, waved_pictures
from cairn_bringup.simulator.waving import Hand, Sheet, Waving
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import CairnError
from cairn_core.images import compressed_frame
from cairn_core.rig import Rig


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
    path = store / hashlib.sha256(repr(waving).encode()).hexdigest()[:16]
    if not path.exists():
        shots = [
            Shot(stamp, partial(compressed_frame, stamp, jpeg)) for stamp, jpeg in waved_pictures(waving)
        ]
        gather_views(shots[:3], [])  # loads the kernels
        imu, started_s = waved_imu(waving), time.process_time()
        views = gather_views([*shots, *imu], [])
        path.write_bytes(pickle.dumps((views, time.process_time() - started_s)))
    return pickle.loads(path.read_bytes())


def run(store: Path, name: str, seed: int) -> tuple[Fit, dict[str, float], float, float]:
    waving = replace(RIGS[name], flight=replace(RIGS[name].flight, seed=seed))
    views, finding_s = stored_views(store, waving)
    if name == "no-imu":
        views = replace(views, imu_times_s=np.empty(0), imu_readings=np.empty((0, 6)))
    started_s = time.process_time()
    fit = fit_rig(views)
    return fit, errors(fit.rig, waving.rig), finding_s, time.process_time() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RIGS, default=list(RIGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--keep", type=Path, help="stores the corners; delete it after changing the detector")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    columns = ["rig", "written", "model", "error_px", *_ERRORS, "worst_sigmas", "finding_s", "fitting_s"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    refusals = []
    with tempfile.TemporaryDirectory() as scratch:
        (store := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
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
            print("| " + " | ".join(cells) + " |", flush=True)
    print(*refusals, sep="\n")


if __name__ == "__main__":
    main()
