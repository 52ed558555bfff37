from dataclasses import dataclass

from cairn_core.settings import setting


@dataclass(frozen=True)
class TrackingSettings:
    corners: int = setting(150, "Corners followed at once; more cost time and add little.", (40, 1000))
    mask: str = setting(
        "auto",
        "A picture that is black where propellers or legs are in view; `auto` finds them, `none` does not.",
    )
    keyframe_parallax_deg: float = setting(
        2.5,
        "Parallax between keyframes. Time plays no part, so a hover does not flush the window.",
        (0.5, 15.0),
    )
    window_keyframes: int = setting(8, "Keyframes adjusted together in flight.", (6, 40))
    start_scale_sigma: float = setting(
        0.05,
        "No position is published until scale is known to this share, or after 8 s to twice that.",
        (0.005, 0.5),
    )
    coast_s: float = setting(
        4.0, "How long the IMU alone may carry the pose before a new segment starts.", (0.5, 30.0)
    )
