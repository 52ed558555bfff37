"""Long waits on the ground, with people walking past and the gyro warming."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np

from cairn_bringup.simulator.faults import Imaging, Imu, Route, Stop
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.clocks import stamps
from cairn_tracking import start, tracker, trail
from cairn_tracking.settings import TrackingSettings
from tracking_runs import Flown, seconds

SMALL = replace(SHORT, image_size=(320, 240), image_rate_hz=10.0, imu=Imu(warming_rad_s=0.02, warming_s=40))
WAITS = replace(
    SMALL,
    rest_s=40.0,
    route=Route(stops=(Stop(46, 60, landed=True),)),
    imaging=Imaging(people_s=(10, 24, 36, 60, 75, 90)),
)


def test_waits_before_and_between_flights_store_next_to_nothing_and_do_no_harm(tmp_path):
    run = Flown(WAITS, tmp_path)
    times_s = np.array([seconds(keyframe) for keyframe, _ in run.keyframes])
    resting = run.motion.throttle(times_s) == 0
    assert np.count_nonzero(resting) <= 6
    assert sum(len(leg.imu) for _, leg in run.keyframes) < 200 * 30
    assert (run.report["segments"], run.report["warnings"]) == (1, [])
    assert run.live_m < 0.06
    assert run.final_m < 0.03


def test_memory_stays_flat_while_parked(monkeypatch):
    monkeypatch.setattr(stamps, "_REMEMBERED", 100)
    for module in (trail, start):
        monkeypatch.setattr(module, "MOST_RESTING_FRAMES", 50)
    recording = open_flight(replace(SMALL, route=Route(stops=(Stop(7, 60, landed=True),))))
    stage, held_bytes, marks_s = tracker.Tracker(recording.rig, TrackingSettings()), [], [30, 40, 65]
    for measurement in recording.measurements():
        stage.feed(measurement)
        if seconds(measurement) > marks_s[len(held_bytes)]:
            gc.collect()
            tracemalloc.start()
            held_bytes.append(tracemalloc.get_traced_memory()[0])
            if len(held_bytes) == len(marks_s):
                break
    tracemalloc.stop()
    assert held_bytes[2] - held_bytes[1] < 60_000  # the samples of those 25 s alone are 280,000


def test_a_camera_that_freezes_on_the_ground_does_not_hide_the_take_off(tmp_path):
    plan = replace(SMALL, route=Route(stops=(Stop(7, 5, landed=True),)))
    pictures, motion = list(Film(Simulation(plan))), Motion(plan)
    grounded = np.flatnonzero(motion.throttle(np.arange(len(pictures)) / plan.image_rate_hz) == 0)[-1]
    pictures[grounded - 10 : grounded + 20] = [pictures[grounded - 10]] * 30
    run = Flown(plan, tmp_path, pictures)
    assert run.report["frames_dropped"] >= 5
    assert run.final_m < 0.03
