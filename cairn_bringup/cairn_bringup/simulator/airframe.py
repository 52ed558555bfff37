"""The drone's own legs and propellers, out of focus. Places are shares of the picture's size."""

import cv2
import numpy as np

from cairn_bringup.simulator.simulation import Simulation

_CARBON, _TAPE, _BLADE = (38, 38, 42), (205, 205, 200), (30, 30, 32)
_HUBS = ((0.06, 0.10), (0.94, 0.10))
_DISC = np.array([0.27, 0.11])  # half axes: a rotor is seen from just below
_BLADE_RAD = 0.3  # half its angle, with the smear of one exposure
_BLADE_COVER = 0.55
# Of the left half: the two ends, the thickness as a share of the width, and the colour.
_STRUTS = (
    ((-0.02, 0.55), (0.15, 0.92), 0.035, _CARBON),
    ((0.055, 0.713), (0.065, 0.735), 0.035, _TAPE),
    ((0.05, 1.02), (0.23, 0.84), 0.04, _CARBON),
    ((-0.02, 0.24), (0.06, 0.17), 0.035, _CARBON),
    ((0.06, 0.17), (0.06, 0.11), 0.05, _CARBON),
)
_DEFOCUS = 0.003  # sigma, as a share of the width


class Airframe:
    def __init__(self, simulation: Simulation):
        self._plan, self._motion = simulation.plan, simulation.motion
        width, height = self._size = simulation.plan.image_size
        self._rgb, solid = np.full((height, width, 3), _BLADE, np.uint8), self._blank()
        for *ends, thickness, colour in _STRUTS:
            for places in (np.array(ends), np.array(ends) * [-1, 1] + [1, 0]):
                start, end = self._pixels(places).tolist()
                for image, ink in ((self._rgb, colour), (solid, (255,))):
                    cv2.line(image, start, end, ink, max(1, round(thickness * width)))
        self._rgb, self._solid = self._defocus(self._rgb), self._defocus(solid).astype(np.float32) / 255

    @property
    def covered(self) -> np.ndarray:
        """(H, W): the pixels that it touches in any frame."""
        return np.asarray((self._solid > 0) | (self._sectors([(hub, 0.0) for hub in _HUBS], np.pi) > 0))

    def draw(self, rgb: np.ndarray, time_s: float) -> np.ndarray:
        spinning = self._motion.throttle(np.array(time_s)) > 0
        angles = self._plan.random("rotors", round(time_s * 1e6) if spinning else 0).uniform(0, np.pi, 2)
        blades = [
            (hub, angle + half) for hub, angle in zip(_HUBS, angles, strict=True) for half in (0, np.pi)
        ]
        cover = np.maximum(self._solid, self._sectors(blades, _BLADE_RAD) * np.float32(_BLADE_COVER / 255))
        return cv2.blendLinear(self._rgb, rgb, cover, 1 - cover)

    def _sectors(self, sectors: list[tuple[tuple[float, float], float]], half_rad: float) -> np.ndarray:
        """Parts of the rotors' discs, each given by its hub and its middle's angle."""
        image, axes = self._blank(), self._pixels(_DISC).tolist()
        for hub, angle in sectors:
            first, last = np.degrees([angle - half_rad, angle + half_rad]).tolist()
            cv2.ellipse(image, self._pixels(np.array(hub)).tolist(), axes, 0, first, last, (255,), cv2.FILLED)
        return self._defocus(image)

    def _blank(self) -> np.ndarray:
        return np.zeros(self._size[::-1], np.uint8)

    def _pixels(self, places: np.ndarray) -> np.ndarray:
        return np.rint(places * self._size).astype(int)

    def _defocus(self, image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), _DEFOCUS * self._size[0])
