"""The simulated flights of the tracking benchmark, and a store of their pictures."""

import pickle
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cairn_bringup.simulator.faults import (
    RTK,
    Barometer,
    ClockDrift,
    Gnss,
    Imaging,
    Imu,
    Miscalibration,
    Outages,
    Route,
    Stop,
    WhipPan,
)
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import View
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.files import replacing
from cairn_core.geometry import Pose
from common.store import place_of

MAPPED = ("mapped", "black-2s", "black-10s")  # with a surface; the first is the others' measure
_UNDER_WAY_S = 21.0
_IN_STEP_S = 0.2  # a delay of a multiple of this leaves the later frames at the clean flight's poses


def scenarios(seed: int) -> dict[str, FlightPlan]:
    """Most are the clean flight with one fault, so they share its pictures or its views."""
    rng = np.random.default_rng(seed)
    width_m, height_m, distance_m = rng.uniform((11, 7, 4.5), (20, 13, 11)).round(1).tolist()
    clean = _paced(FlightPlan(seed, wall_width_m=width_m, wall_height_m=height_m, distance_m=distance_m))
    heavy = Imu(broadband=5)
    cheap = Imu(rate_hz=50, gyro_step_rad_s=0.001, accel_step_m_s2=0.01, jitter_s=0.002, stamp_step_s=0.001)
    resting = {
        "route": _landing(clean),
        "imaging": Imaging(people_s=(16, 22, 23)),
        "imu": Imu(warming_rad_s=0.02, warming_s=60),
    }
    changes: dict[str, dict] = {
        "clean": {},
        "no-gnss": {"gnss": None, "barometer": None},
        "rtk": {"gnss": replace(RTK, heading_deg=130, antenna_m=(-0.05, 0, 0.12))},
        "bad-gnss": {
            "gnss": Gnss(heading_deg=-70, latency_s=0.15, multipath_s=((11, 16),)),
            "barometer": Barometer(drift_pa_s=0.2, wash_pa=15),
        },
        "offset-200ms": {"time_offset_s": 0.2 * (-1) ** seed},
        "offset-drift": {"time_offset_s": 0.03, "clock_drift": ClockDrift(by_s=0.01)},
        "vibration": {"vibration_m_s2": 2.5, "imu": heavy},
        "imu-50hz": {"imu": cheap},
        "imu-1000hz": {"imu": Imu(rate_hz=1000)},
        "mount-2deg": {"miscalibration": Miscalibration(mount_deg=(1.2, -1.2, 1.0))},
        "lens-3pc": {"miscalibration": Miscalibration(focal_share=0.03 * (-1) ** seed, k1=0.02)},
        "gaps": {"outages": Outages(camera_s=((9, 10.5),), imu_s=((16, 17),))},
        "mid-air-cheap": {
            "start_s": 6.0,
            "imaging": Imaging(readout_s=0.02),
            "time_offset_s": 0.018,
            "vibration_m_s2": 2.5,
            "imu": heavy,
        },
        "shutter-35ms": {"imaging": Imaging(readout_s=0.035)},
        "exposure": {"imaging": Imaging(gain_steps=((7, 1.8), (12, 0.4), (17, 1.0)), flicker=0.08)},
        "fisheye": {"imaging": Imaging(fisheye=True)},
        "hand": {"route": Route(from_hand=True)},
        "sky-or-ground": {"route": Route(start_pitch_deg=80 * (-1) ** seed)},
        "hover-glide": {"route": Route(stops=(Stop(9, 5),), calm_s=((11, 18),))},
        "turn": {"route": Route(stops=(Stop(12, 8, turn_deg=80),))},
        "whip-pan": {"route": Route(whip_pans=(WhipPan(12),)), "imaging": Imaging(exposure_s=0.005)},
        "landing": resting,
        "rest-people": resting | {"start_s": 13.0},  # the same film, from the ground
    }
    plans = {name: replace(clean, **change) for name, change in changes.items()}
    return plans | {
        "25m": _paced(replace(clean, distance_m=25.0, wall_width_m=width_m + 10, wall_height_m=height_m + 5)),
        "corner": _paced(replace(clean, rows=1, route=Route(corner=True))),
        "identical-bays": _paced(
            replace(clean, rows=1, wall_width_m=width_m + 5, identical_bays=True, route=Route(returns=True))
        ),
        "mapped": clean,
        "black-2s": replace(clean, outages=Outages(black_s=((12, 14),))),
        "black-10s": replace(clean, outages=Outages(black_s=((9, 19),))),
    }


def _paced(plan: FlightPlan) -> FlightPlan:
    """At the speed that makes every seed's flight last as long."""
    slow_s, fast_s = (Motion(replace(plan, speed_m_s=speed)).duration_s for speed in (0.5, 1.0))
    return replace(plan, speed_m_s=round((slow_s - fast_s) / _UNDER_WAY_S, 2))


def _landing(clean: FlightPlan) -> Route:
    stop = Stop(7, 18, landed=True)
    delay_s = Motion(replace(clean, route=Route(stops=(stop,)))).duration_s - Motion(clean).duration_s
    return Route(stops=(replace(stop, lasts_s=stop.lasts_s - delay_s % _IN_STEP_S),))


class Store:
    """Films, and the truth of mapped flights, under names made from their plans."""

    def __init__(self, folder: Path):
        self._folder = folder

    def pictures(self, plan: FlightPlan) -> list[bytes]:
        return pickle.loads(self._path(plan, ".film").read_bytes())

    def truth(self, plan: FlightPlan) -> Path:
        return self._path(plan, ".truth")

    def fill(self, seed: int, names: Sequence[str]) -> None:
        """Make what these scenarios lack."""
        plans = scenarios(seed)
        stage = _Stage(plans["clean"])
        for name in names:
            plan = plans[name].filmed()
            render = stage.render if stage.suits(plan) else None
            if not (film := self._path(plan, ".film")).exists():
                with replacing(film) as path:
                    path.write_bytes(pickle.dumps(list(Film(Simulation(plan), render))))
            if name in MAPPED and not (self.truth(plan) / "truth_seen.ply").exists():
                shutil.rmtree(self.truth(plan), ignore_errors=True)
                write_flight(self.truth(plan), plan, render)

    def _path(self, plan: FlightPlan, suffix: str) -> Path:
        return place_of(self._folder, plan.filmed()).with_suffix(suffix)


class _Stage:
    """Draws each of the clean flight's views once, for all the flights that pass through its poses."""

    def __init__(self, clean: FlightPlan):
        self._simulation = Simulation(clean)
        self._views: dict[bytes, View | None] = dict.fromkeys(map(_key, Film(self._simulation).cameras))

    def suits(self, plan: FlightPlan) -> bool:
        clean = self._simulation.plan
        same_scene = replace(plan, route=clean.route, imaging=clean.imaging) == clean
        return same_scene and not (plan.imaging.fisheye or plan.route.corner)

    def render(self, world_from_camera: Pose) -> View:
        key = _key(world_from_camera)
        view = self._views.get(key) or self._simulation.render(world_from_camera)
        if key in self._views:
            self._views[key] = view
        return view


def _key(pose: Pose) -> bytes:
    return np.rint(pose * 1e7).astype(np.int64).tobytes()
