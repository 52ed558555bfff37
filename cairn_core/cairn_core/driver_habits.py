"""What common drivers take for granted, or get wrong, about a rig's calibration."""

from collections.abc import Iterable
from types import SimpleNamespace as Fields
from typing import Any

from cairn_core.camera import Camera

_BODY = "base_link"
_FORWARD_RIGHT_DOWN = ("base_link_frd", "base_link_ned")  # PX4's IMU, and ArduPilot's


def implied_transforms(links: Iterable[Any]) -> Any:
    """As a TFMessage. Autopilots do not publish that their IMU is `base_link`, turned upside down."""
    known = {frame.lstrip("/") for link in links for frame in (link.header.frame_id, link.child_frame_id)}
    over = Fields(translation=Fields(x=0, y=0, z=0), rotation=Fields(x=1, y=0, z=0, w=0))
    return Fields(
        transforms=[
            Fields(header=Fields(frame_id=_BODY), child_frame_id=frame, transform=over)
            for frame in _FORWARD_RIGHT_DOWN
            if frame not in known
        ]
    )


def lens_warnings(camera: Camera) -> list[str]:
    pinhole = camera.pinhole
    if (pinhole.width, pinhole.height, round(pinhole.fx, 2)) != (640, 480, 438.78):
        return []
    return [
        "The intrinsics (fx 438.78) are usb_cam's example, which is of another camera, so the map will be "
        "bent. Run `cairn calibrate`, and name its file with --calibration (in a launch, calibration:=)."
    ]
