"""Anything that carries an IMU along a known path, and what that IMU would feel."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import Pose


class MovingBody(ABC):
    """The body is x forward, y left, z up. Methods take a time or an array of times."""

    duration_s: float

    @abstractmethod
    def pose(self, time_s: np.ndarray | float) -> Pose:
        """world_from_body."""

    @abstractmethod
    def throttle(self, time_s: np.ndarray) -> np.ndarray:
        """0 at rest, 1 in flight."""

    @abstractmethod
    def _force_world(self, time_s: np.ndarray | float) -> np.ndarray:
        """Acceleration less gravity."""

    def specific_force_m_s2(self, time_s: np.ndarray) -> np.ndarray:
        """What a perfect accelerometer reads."""
        return np.einsum("nji,nj->ni", self.pose(time_s)[:, :3, :3], self._force_world(time_s))

    def turn_rate_rad_s(self, time_s: np.ndarray) -> np.ndarray:
        """What a perfect gyroscope reads."""
        step_s = 1e-4
        before, after = (self.pose(time_s + step)[:, :3, :3] for step in (-step_s, step_s))
        return Rotation.from_matrix(before.swapaxes(1, 2) @ after).as_rotvec() / (2 * step_s)
