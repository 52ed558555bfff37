"""Coverage in colour, as (H, W, 3) RGB."""

import cv2
import numpy as np

from cairn_core.coverage.wall import Coverage, State
from cairn_core.geometry import invert, transform_points

# Good, weak and unseen differ in lightness too, for sunlight and for the colour-blind.
COLOURS = {
    State.OUTSIDE: (255, 255, 255),
    State.GOOD: (72, 178, 150),
    State.WEAK: (255, 205, 60),
    State.UNSEEN: (190, 20, 50),
    State.GLASS: (200, 212, 222),
    State.BEYOND: (250, 214, 218),
}
_TONES = 6  # so few make a small PNG
_INK = (16, 20, 28)


def tinted(coverage: Coverage) -> np.ndarray:
    """A pixel for each cell. The wall's own light and dark show through, so that one can tell its parts."""
    grey, states = cv2.cvtColor(coverage.rgb, cv2.COLOR_RGB2GRAY), coverage.states
    mapped = (states == State.GOOD) | (states == State.WEAK)
    dark, light = np.quantile(grey[mapped], [0.03, 0.97])
    tones = np.clip((np.arange(256) - dark) / (light - dark + 1) * _TONES, 0, _TONES - 1).astype(np.uint8)
    colours = np.array([COLOURS[state] for state in State], float)[:, None]
    palette = np.repeat(colours, _TONES, axis=1)
    palette[State.GOOD] *= np.linspace(0.68, 1.25, _TONES)[:, None]
    palette[State.WEAK] *= np.linspace(0.85, 1.0, _TONES)[:, None]
    return palette.astype(np.uint8)[states, tones[grey]]


def annotated(
    coverage: Coverage, long_side_px: int = 640, drone_map_m: np.ndarray | None = None
) -> np.ndarray:
    """With the gaps outlined and their sizes written in, and a ring for the drone."""
    frame = coverage.frame
    px_per_m = long_side_px / max(frame.width_m, frame.height_m)

    def pixel(x_m: float, y_m: float) -> tuple[int, int]:
        return round((x_m - frame.left_m) * px_per_m), round((y_m - frame.top_m) * px_per_m)

    size = pixel(frame.left_m + frame.width_m, frame.top_m + frame.height_m)
    rgb = cv2.resize(tinted(coverage), size, interpolation=cv2.INTER_NEAREST_EXACT)
    for (left_m, top_m, width_m, height_m), _ in coverage.gaps:
        cv2.rectangle(rgb, pixel(left_m, top_m), pixel(left_m + width_m, top_m + height_m), _INK, 2)
        _label(rgb, f"{width_m:.1f} x {height_m:.1f} m", pixel(left_m + width_m / 2, top_m + height_m / 2))
    if drone_map_m is not None:
        x_m, y_m, _ = transform_points(invert(coverage.wall.map_from_wall), drone_map_m)
        place = np.clip(pixel(x_m, y_m), 0, size).tolist()
        for radius_px, colour in ((9, _INK), (6, (255, 255, 255))):
            cv2.circle(rgb, place, radius_px, colour, -1, cv2.LINE_AA)
    return rgb


def _label(rgb: np.ndarray, text: str, middle: tuple[int, int]) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)
    left = max(min(middle[0] - width // 2, rgb.shape[1] - width - 3), 3)
    base = middle[1] + height // 2
    cv2.rectangle(rgb, (left - 3, base - height - 3), (left + width + 3, base + 3), _INK, -1)
    cv2.putText(rgb, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
