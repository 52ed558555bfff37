"""A stand-in for the depth network: a simulated flight's true depth, bent as a network bends it."""

import cv2
import numpy as np

from cairn_bringup.config import load_config
from cairn_bringup.finishing import finish
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.simulator.plan import EPOCH_NS, stamp_ns
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_core.tum import read_poses, write_poses
from cairn_depth.network.prediction import Prediction
from cairn_tracking.tracker import Tracker

SIZE = (294, 210)  # the network's own


def bend(depth_m, rng, metric=False, wall_like_sky=False, error=0.07):
    """From an undistorted depth image, 0 in the sky: a new scale, shift and smooth error, and soft edges."""
    sky_m = 1.1 * np.median(depth_m[depth_m > 0]) if wall_like_sky else 80.0 if metric else np.inf
    truth = cv2.resize(
        1 / np.where(depth_m > 0, depth_m, np.float32(sky_m)), SIZE, interpolation=cv2.INTER_AREA
    )
    knots = rng.integers(3, 7)  # so the error turns every half to fifth of the picture's height
    field = cv2.resize(rng.normal(size=(knots, knots + 1)), SIZE, interpolation=cv2.INTER_CUBIC)
    bent = cv2.GaussianBlur(truth, (0, 0), 1.0) * (1 + error * field / np.sqrt(np.mean(field**2)))
    if not metric:
        bent = np.exp(rng.uniform(1, 4)) * np.maximum(bent + rng.uniform(-0.3, 0.5) * np.median(truth), 0)
    return Prediction(bent.astype(np.float32), metric)


def true_depth_m(simulation, world_from_camera):
    camera = simulation.rig.camera
    depth_m = simulation.render(world_from_camera).depth_m
    return cv2.remap(depth_m, *camera.sources(camera.pinhole), cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)


class BentTruth(Tracker):
    """A network is shown only a picture. This one is the tracker too, and so knows the newest keyframe."""

    def __init__(self, simulation, rig, settings, outside_poses, **faults):
        super().__init__(rig, settings, outside_poses)
        self._simulation, self._faults = simulation, faults

    def feed(self, measurement):
        return self._watch(super().feed(measurement))

    def close(self):
        return self._watch(super().close())

    def predict(self, rgb):
        camera = self._simulation.world_from_camera((self._newest.stamp_ns - EPOCH_NS) * 1e-9)
        rng = self._simulation.plan.random("bend", self._newest.key.keyframe)
        return bend(true_depth_m(self._simulation, camera), rng, **self._faults)

    def _watch(self, steps):
        for step in steps:
            if step.keyframes:
                self._newest = step.keyframes[-1][0]
        return steps


def map_flight(bag, poses, simulation, out, model=None, **faults):
    """As `cairn map` does, with the bent truth or else with `model`. Returns the report."""
    config, meter = load_config([], [f"depth.model={model or 'none'}"]), Meter()
    recording = open_recording(bag, [], poses, config.reading)
    tracker = BentTruth(simulation, recording.rig, config.tracking, poses is not None, **faults)
    fly(recording, tracker, out, config, meter, True, None if model else tracker)
    return finish(out, meter)


def poses_between(flight, first_s, last_s, path):
    """Frames without a pose are left out, so this file cuts the flight short."""
    stamps_ns, poses = read_poses(flight / "truth.tum")
    within = (stamps_ns >= stamp_ns(first_s)) & (stamps_ns <= stamp_ns(last_s))
    write_poses(path, stamps_ns[within], poses[within])
    return path


def surfels_of(out, edition):
    with Scan(out) as scan:
        poses = scan.poses(edition)
        return gather(scan.submaps(edition), poses, poses.main_segment())
