"""Flying the tracking stage alone, and spoiling what it is fed."""

import dataclasses
from functools import cache
from itertools import islice

import cv2
import numpy as np

from cairn_bringup.finishing import finish
from cairn_bringup.run_folder import LIVE_TRAJECTORY, TRAJECTORY
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.images import compressed_frame
from cairn_core.measurements import DepthImage, Frame
from cairn_core.rig import Rig
from cairn_core.scan import Scan
from cairn_core.tum import read_poses
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Tracker
from cairn_tracking.whole_flight import adjust_flight
from common.rooms import Walk
from common.scoring import fit, fit_to_flight

TRUTH = Simulation(SHORT)
DESK = Walk("desk", 5.0, width=320, rate_hz=15.0)
DESK_RIG = Rig(DESK.camera, np.eye(4), has_imu=False, has_depth=True)


@cache
def frames_of(walk, count=None):
    return [
        dataclasses.replace(
            compressed_frame(photo_ns, cv2.imencode(".jpg", grey)[1].tobytes()),
            depth=DepthImage(depth_ns, depth_mm / np.float32(1000)),
        )
        for photo_ns, grey, depth_ns, depth_mm in islice(walk.pictures(), count)
    ]


def seconds(measurement):
    return (measurement.stamp_ns - EPOCH_NS) * 1e-9


class Run:
    def __init__(self, measurements, rig=TRUTH.rig, outside_poses=False, **settings):
        self.tracker = Tracker(rig, TrackingSettings(**settings), outside_poses)
        self.rig, self.steps = rig, [step for m in measurements for step in self.tracker.feed(m)]
        self.steps += self.tracker.close()
        self.odometry = [step.odometry for step in self.steps if step.odometry]
        self.keyframes = [pair for step in self.steps for pair in step.keyframes]

    def live_error_m(self, flight):
        stamps_ns = np.array([o.stamp_ns for o in self.odometry])
        return fit_to_flight(flight, stamps_ns, np.array([o.odom_from_body for o in self.odometry]))[1]

    def store(self, folder):
        with Scan(folder, create=True) as scan:
            scan.set_rig(self.rig)
            scan.append(self.keyframes, self.steps[-1].poses, self.tracker.progress())

    def finished(self, folder):
        self.store(folder)
        with Scan(folder) as scan:
            return adjust_flight(scan)


def blacked_out(stream, start_s, end_s):
    def spoil(m):
        dark = isinstance(m, Frame) and start_s < seconds(m) < end_s
        return dataclasses.replace(m, grey=np.zeros_like(m.grey)) if dark else m

    return [spoil(m) for m in stream]


class Flown(Run):
    """A plan's flight, from take-off to report. `pictures` are those of a plan that is filmed alike."""

    def __init__(self, plan, folder, pictures=None):
        recording, self.motion = open_flight(plan, pictures), Motion(plan)
        super().__init__(recording.measurements(), recording.rig)
        self.store(folder)
        self.report = finish(folder, surface=False)
        self.live_m, self.final_m = (self._error_m(folder / name) for name in (LIVE_TRAJECTORY, TRAJECTORY))

    def _error_m(self, path):
        stamps_ns, poses = read_poses(path)
        return fit(poses[:, :3, 3], self.motion.pose((stamps_ns - EPOCH_NS) * 1e-9)[:, :3, 3])[1]
