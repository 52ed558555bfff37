"""The body's state from frame to frame: carried by the IMU, and corrected by anchors or by rest."""

import numpy as np

from cairn_tracking.inertial import GRAVITY, Delta
from cairn_tracking.small import hat
from cairn_tracking.state import ACCEL_BIAS, CHANGE, GYRO_BIAS, VELOCITY, changed, rotation_of

# Of velocity, and of one frame's mean gyro and accelerometer readings.
_REST_SIGMAS = np.repeat([0.01, 0.005, 0.1], 3)


class DeadReckoning:
    def __init__(self, state: np.ndarray, motion_covariance: np.ndarray):
        """Starts at a keyframe, whose pose counts as exact because the anchors hang from it."""
        self.state, self.covariance = state, 1e-9 * np.eye(CHANGE)
        self.covariance[6:15, 6:15] = motion_covariance

    def advance(self, delta: Delta) -> None:
        after = delta.predict(self.state)
        jacobians = delta.compare(self.state, after)
        by_before, by_after = jacobians[:, :CHANGE], jacobians[:, CHANGE:-1]
        # With no residual, by_after only rotates, so its transpose inverts it.
        self.covariance = (
            by_after.T @ (by_before @ self.covariance @ by_before.T + delta.covariance) @ by_after
        )
        self.state = after

    def move(self, pose_change: np.ndarray, information: np.ndarray) -> None:
        """Take PnP's pose. Velocity and biases follow as far as they are correlated with it."""
        pose_covariance = self.covariance[:6, :6]
        gain = np.linalg.solve(pose_covariance, self.covariance[:6]).T
        narrowed = np.linalg.solve(np.eye(6) + pose_covariance @ information, pose_covariance)
        self._change(gain @ pose_change, gain @ (pose_covariance - narrowed) @ gain.T)

    def jump(self, pose_change: np.ndarray) -> None:
        """Take a pose that says nothing of velocity and biases."""
        self._change(np.pad(pose_change, (0, CHANGE - 6)), np.zeros((CHANGE, CHANGE)))

    def rest(self, imu: np.ndarray) -> None:
        """At rest velocity is zero, the gyro reads its bias, and the accelerometer shows the tilt."""
        up_body = -GRAVITY @ rotation_of(self.state)
        expected = [self.state[VELOCITY], self.state[GYRO_BIAS], up_body + self.state[ACCEL_BIAS]]
        measured = [np.zeros(3), imu["gyro_rad_s"].mean(axis=0), imu["accel_m_s2"].mean(axis=0)]
        jacobian = np.eye(CHANGE)[6:15]
        jacobian[6:, :3] = hat(up_body)
        linked = jacobian @ self.covariance
        gain = np.linalg.solve(linked @ jacobian.T + np.diag(_REST_SIGMAS**2), linked).T
        self._change(gain @ (np.concatenate(measured) - np.concatenate(expected)), gain @ linked)

    def _change(self, change: np.ndarray, learnt: np.ndarray) -> None:
        self.state = changed(self.state[None], change[None])[0]
        self.covariance = self.covariance - (learnt + learnt.T) / 2
