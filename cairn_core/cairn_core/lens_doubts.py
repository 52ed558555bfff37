"""Intrinsics that are evidently another camera's, or for another size of picture."""

from cairn_core.calibration_checks import HOW_TO_CALIBRATE
from cairn_core.camera import Camera

_USB_CAM_EXAMPLE = (640, 480, 438.78)  # width, height and fx
_MOST_STRETCH = 1.15  # of fx against fy; a calibration at 4:3 that was scaled to 16:9 has 1.33
_OFF_CENTRE = 0.12  # of the picture; a calibration at 640 x 480 has 0.17 and more at 1280 x 720


def lens_warnings(camera: Camera) -> list[str]:
    lens = camera.pinhole
    off_centre = sorted([lens.cx / lens.width - 0.5, lens.cy / lens.height - 0.5])
    if (lens.width, lens.height, round(lens.fx, 2)) == _USB_CAM_EXAMPLE:
        doubt = "The intrinsics (fx 438.78) are usb_cam's example, which is of another camera, so"
    elif max(lens.fx / lens.fy, lens.fy / lens.fx) > _MOST_STRETCH:
        doubt = (
            f"The intrinsics (fx {lens.fx:.0f}, fy {lens.fy:.0f}) seem scaled from a picture of another "
            "aspect. Unless the images are stretched as much,"
        )
    elif off_centre[1] < -_OFF_CENTRE or off_centre[0] > _OFF_CENTRE:
        doubt = (
            f"The intrinsics (cx {lens.cx:.0f}, cy {lens.cy:.0f}) seem those of another size than "
            f"{lens.width} x {lens.height}. Unless the images are a corner of the sensor,"
        )
    else:
        return []
    return [f"{doubt} the map will be bent. {HOW_TO_CALIBRATE}"]
