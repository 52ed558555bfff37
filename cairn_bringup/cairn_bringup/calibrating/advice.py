"""What to do differently, in the user's words, when a recording does not determine the rig."""

from collections.abc import Sequence

import numpy as np

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.alignment import turn_rates
from cairn_bringup.calibrating.detection import reduction
from cairn_bringup.calibrating.doubts import corners_reached, slanted
from cairn_bringup.calibrating.estimate import PLACE, Estimate
from cairn_bringup.calibrating.inertia import LONGEST_LINK_S
from cairn_bringup.calibrating.views import Views
from cairn_core.errors import CairnError

SLOWER = "Move more slowly, or add light: the pictures are blurred."
CLOSER = "Come closer, until the board spans half the picture, or print it larger."
IN_VIEW = "Keep at least a third of the board in view, and out of glare."
STILL = "Move the rig, not the board, and fix the camera firmly to the IMU, with no gimbal between them."
EACH_AXIS = "Tilt, turn and roll the rig, one after the other."
LONGER = "Go on for a whole minute."

# By the camera's axes: sideways, up and forward.
_TURNS = ("Tilt the rig up and down.", "Turn the rig left and right.", "Roll the rig like a steering wheel.")
_PUSHES = ("left and right", "up and down", "towards the board and back")
_SLANTS = ("from the left and the right", "from above and below")
_CORNERS = ("top left", "top right", "bottom left", "bottom right")
_TURN_RAD_S, _PUSH_M_S2 = 0.15, 0.2
_SPAN, _SQUARE_PX = 0.22, 10.0  # of the picture's width, and as it is searched
_SMEARED, _SEEN_S = 0.35, 30.0
_LEAST_STEPS = 20


class UndeterminedError(CairnError):
    """The input was fine, but its motion does not show the rig."""

    exit_code = 3

    def __init__(self, cause: str, advice: Sequence[str]):
        steps = "".join(f"\n  - {step}" for step in dict.fromkeys(advice))
        super().__init__(f"{cause}, so no file was written. Record again:{steps}")


def undetermined(doubts: Sequence[str], advice: Sequence[str]) -> UndeterminedError:
    more = ["Make every motion larger, in brighter light.", "Use a larger board, glued to something flat."]
    return UndeterminedError(f"The motion does not determine {_listed(doubts, 'or')}", advice or more)


def for_pictures(views: Views) -> list[str]:
    """From how the board was found and lost. It was found at least once."""
    grids = views.pixels.reshape(-1, board.ROWS, board.COLUMNS, 2)
    square_px = np.nanmedian(np.linalg.norm(np.diff(grids, axis=2), axis=3))
    small = square_px < max(_SPAN * max(views.size) / board.COLUMNS, _SQUARE_PX * reduction(*views.size))
    found = np.isin(views.searched_s, views.times_s)
    checks = {
        CLOSER: small,
        SLOWER: not small and np.percentile(views.smears, 75) > _SMEARED,
        IN_VIEW: found.mean() < 0.5,
        LONGER: np.ptp(views.searched_s) < _SEEN_S,
    }
    return [step for step, needed in checks.items() if needed]


def for_lens(estimate: Estimate, views: Views) -> list[str]:
    slants, advice = slanted(estimate)[_axes(estimate)[:2]], []
    if lacking := [way for way, done in zip(_SLANTS, slants, strict=True) if not done]:
        advice.append(f"Look at the board at a slant, {_listed(lacking, 'and')}.")
    reached = corners_reached(estimate, views.pixels)
    if lacking := [name for name, done in zip(_CORNERS, reached, strict=True) if not done]:
        which = f" It never came to the {_listed(lacking, 'or')}." if reached.any() else ""
        advice.append(f"Aim past the board, so that it goes into each of the picture's corners.{which}")
    return advice


def for_turning(estimate: Estimate, views: Views) -> list[str]:
    rates = turn_rates(estimate, views.times_s)[np.diff(views.times_s) < LONGEST_LINK_S]
    return _lacking(_TURNS, rates[:, _axes(estimate)], _TURN_RAD_S)


def for_pushing(estimate: Estimate, views: Views, square_m: float) -> list[str]:
    steps_s = np.diff(views.times_s)[:, None]
    speeds = square_m * np.diff(estimate.states[:, PLACE], axis=0) / steps_s
    pushes = np.einsum("nij,ni->nj", estimate.attitudes[1:-1], np.diff(speeds, axis=0) / steps_s[1:])
    pushes = pushes[np.maximum(steps_s[1:], steps_s[:-1])[:, 0] < LONGEST_LINK_S]
    lacking = _lacking(_PUSHES, pushes[:, _axes(estimate)], _PUSH_M_S2)
    return [f"Push the rig briskly {_listed(lacking, 'and')}."] if lacking else []


def _lacking(names: Sequence[str], motion: np.ndarray, least: float) -> list[str]:
    if len(motion) < _LEAST_STEPS:  # the board was lost too often to tell
        return []
    sizes = np.percentile(abs(motion), 85, axis=0)
    return [name for name, size in zip(names, sizes, strict=True) if size < least]


def _axes(estimate: Estimate) -> list[int]:
    """The camera's sideways, up and forward. Only gravity can tell that it lies on its side."""
    x, y, _ = abs(np.mean(estimate.board_from_world[:, 2] @ estimate.attitudes, axis=0))
    return [1, 0, 2] if x > max(y, 0.7) else [0, 1, 2]


def _listed(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
