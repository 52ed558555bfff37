"""Whether the pictures can be decoded, and show something sharp that changes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from cairn_bringup.doctor.evidence import Evidence, Footage
from cairn_bringup.recordings.source import WITHOUT_DEPTH
from cairn_core.blur import HARMFUL_PX, smear_px
from cairn_core.calibration_checks import check_image_size
from cairn_core.depth_images import DepthTally
from cairn_core.errors import InputError
from cairn_core.measurements import Frame
from cairn_core.rig import Rig
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, Finding, graded
from cairn_tracking.checkup.following import Burst, follow
from cairn_tracking.checkup.values import valid
from cairn_tracking.tracks import shrunk

_UNUSABLE_SHARE = (0.0, 0.6)  # each pair: a note and a problem above these
_BARE_SHARE = (0.15, 0.6)
_FROZEN_SHARE = (0.0, 0.25)
_SMEARED_SHARE = 0.4
_DARK, _BRIGHT = 35, 235  # grey levels
_SOFT_PX = 1.8  # the sigma of the sharpest edges
_PROBE_PX = 2.0
_STILL_RAD_S = 0.01


def check_pictures(
    evidence: Evidence, footage: Footage, bursts: Sequence[Burst], rig: Rig | None, mask: bytes
) -> Iterator[Finding]:
    faults, frames, glances = [], [], []
    for shots in footage.glances:
        pair = []
        for shot in shots:
            try:
                pair.append(shot.decode())
            except InputError as error:
                faults.append(str(error))
        frames += pair[:1]
        glances += [glance] if pair and (glance := follow(pair, mask)) else []
    if faults:
        level = graded(share := len(faults) / (2 * len(footage.glances)), *_UNUSABLE_SHARE)
        yield Finding(level, "Picture", f"{_some(share)} cannot be decoded. {faults[0]}")
    if not frames:
        return
    if rig:
        yield from _check_size(frames, rig)
    if not glances:
        yield Finding(PROBLEM, "Picture", "The pictures are too small to track. Record 640 x 480 or so.")
        return
    flaws = [*_check_texture(glances, bursts)]
    if seeing := [glance for glance in glances if not glance.bare]:
        flaws += [*_check_frozen(seeing, evidence), *_check_sharpness(seeing)]
    height, width = frames[0].grey.shape
    yield from flaws or [Finding(OK, "Picture", f"{width} x {height}, sharp and textured.")]


def check_depth(footage: Footage, name: str, has_imu: bool) -> Finding:
    tally = DepthTally()
    depths = [tally.take(shot.depth) for shot, _ in footage.glances]
    if not any(depths):
        fault = tally.fault or "No depth image has a frame's stamp. Have both cameras stamp by one clock."
        return Finding(PROBLEM, "Depth", f"{fault} {WITHOUT_DEPTH}")
    lacking = sum(depth is None or depth.empty for depth in depths) / len(depths)
    if (level := graded(lacking, 0.2, 1.0 if has_imu else 0.6)) is OK:
        return Finding(OK, "Depth", f"{name} matches the pictures.")
    remedy = tally.fault or "Bring it within range of a surface, and out of the sun."
    return Finding(level, "Depth", f"{_some(lacking)} have no depth. {remedy}")


def _some(share: float) -> str:
    return "The pictures" if share == 1 else f"About {max(round(10 * share), 1)}0% of the pictures"


def _check_size(frames: list[Frame], rig: Rig) -> Iterator[Finding]:
    faults = []
    for frame in frames:
        try:
            check_image_size(frame, rig.camera)
        except InputError as error:
            faults.append(str(error))
    if faults:
        yield Finding(graded(len(faults) / len(frames), *_UNUSABLE_SHARE), "Calibration", faults[0])


def _check_texture(glances: Sequence[Burst], bursts: Sequence[Burst]) -> Iterator[Finding]:
    bare = [glance for glance in glances if glance.bare]
    # A rig may wait a long time with its lens covered: what counts is what it sees when it moves.
    share, moving = len(bare) / len(glances), float(np.mean([burst.bare for burst in bursts] or [True]))
    if share > _BARE_SHARE[0]:
        brightness = np.median([glance.picture.mean() for glance in bare])
        what, remedy = "show no texture", "Face a textured wall, not the sky or the ground."
        if brightness < _DARK:
            what, remedy = (
                "are too dark to track",
                "Take the lens cap off, raise the gain, or wait for light.",
            )
        elif brightness > _BRIGHT:
            what, remedy = "are washed out", "Shorten the exposure, or lower the gain."
        harmful = min(share, moving) > _BARE_SHARE[1]
        yield Finding(PROBLEM if harmful else NOTE, "Picture", f"{_some(share)} {what}. {remedy}")
    elif np.median([np.percentile(glance.picture[::8, ::8], 95) for glance in glances]) < _DARK:
        yield Finding(NOTE, "Picture", "The pictures are dark, which makes the map noisy. Raise the gain.")


def _check_frozen(glances: Sequence[Burst], evidence: Evidence) -> Iterator[Finding]:
    same = [(a, b) for a, b in pairwise(glances) if np.array_equal(a.picture, b.picture)]
    # A picture without noise, as a simulator's, may rightly stay the same while the rig rests.
    if len(same) < len(glances) - 1:
        same = [(a, b) for a, b in same if _turned(evidence, a.stamps_ns[0], b.stamps_ns[0])]
    if (level := graded(share := len(same) / max(len(glances) - 1, 1), *_FROZEN_SHARE)) is not OK:
        text = f"{_some(share)} are frozen. Check the camera's cable, and restart its driver."
        yield Finding(level, "Picture", text)


def _turned(evidence: Evidence, from_ns: int, to_ns: int) -> bool:
    first, last = (evidence.imu_before[(evidence.frames_ns == at).argmax()] for at in (from_ns, to_ns))
    gyro = valid(evidence.imu[first:last])["gyro_rad_s"]
    return len(gyro) > 1 and bool((gyro.std(axis=0) > _STILL_RAD_S).any())


def _check_sharpness(glances: Sequence[Burst]) -> Iterator[Finding]:
    smears_px, edges_px = [], []
    for glance in glances:
        picture = shrunk(glance.picture, glance.factor)
        edges_px.append(_edge_px(picture))
        if len(glance.ids) > 1:
            before, after = (pixels / glance.factor for pixels in glance.matches(0, 1))
            smears_px.append(smear_px(picture, before, (after - before) / (np.ptp(glance.stamps_ns) * 1e-9)))
    factor, smeared = glances[0].factor, [px for px in smears_px if px > HARMFUL_PX]
    if len(smeared) > _SMEARED_SHARE * len(glances):
        text = f"Motion smears the pictures by {factor * np.median(smeared):.0f} px, which blunts the map."
        yield Finding(NOTE, "Picture", f"{text} Shorten the exposure, or fly more slowly.")
    elif (edge_px := np.percentile(edges_px, 25)) > _SOFT_PX:
        text = f"The pictures are blurred by {2 * factor * edge_px:.0f} px, which blunts the map."
        yield Finding(NOTE, "Picture", f"{text} Clean the lens, focus it far away, and shorten the exposure.")


def _edge_px(picture: np.ndarray) -> float:
    """A known blur flattens sharp edges more than soft ones. Of rows and columns, the softer."""
    grey = picture.astype(np.float32)
    ratios = []
    for axis, kernel in ((0, (1, 13)), (1, (13, 1))):
        sharp, soft = (
            np.percentile(abs(np.diff(image, axis=axis))[::3, ::3], 99.5)
            for image in (grey, cv2.GaussianBlur(grey, kernel, _PROBE_PX, sigmaY=_PROBE_PX))
        )
        ratios.append(float(sharp) / max(float(soft), 1e-3))
    return float(_PROBE_PX / np.sqrt(max(min(ratios) ** 2 - 1, 0.05)))
