"""What may be said of an export's size, place and error, for the terminal and the report alike."""

_SENSORS = {
    "imu": "the IMU",
    "gnss": "GNSS",
    "depth camera": "the depth camera",
    "outside poses": "the outside poses",
}
NO_WALL = (
    "The scan shows no upright wall that the camera faced, so there is no mesh and no elevation. "
    "The points and photos are exported, in the scan's own axes."
)


def wall_size(wall: dict) -> str:
    width_px, height_px = wall["size_px"]
    return (
        f"{wall['width_m']:.2f} x {wall['height_m']:.2f} m, {width_px} x {height_px} px at "
        f"{wall['mm_per_px']:.6g} mm per pixel"
    )


def coverage(wall: dict) -> str:
    return ", ".join(f"{100 * share:.0f} % {kind}" for kind, share in wall["shares"].items())


def scale_source(manifest: dict) -> str:
    scale = manifest["scale"]
    sensors = " and ".join(_SENSORS[name] for name in scale["sensors"])
    if not scale["tapes"]:
        return f"From {sensors}, with no taped distance."
    off = 100 * (1 / scale["factor"] - 1)
    return (
        f"From a taped distance of {scale['tapes'][0]['taped_m']:g} m. By that tape, {sensors} had made the "
        f"scan {abs(off):.2f} % too {'large' if off > 0 else 'small'}."
    )


def scale_error(manifest: dict) -> str:
    scale, walls = manifest["scale"], manifest["walls"]
    width_m, across = (walls[0]["width_m"], "the main wall") if walls else (10.0, "10 m")
    if scale["sigma"] is None:
        return f"Unknown: it is that of {_SENSORS[scale['sensors'][0]]}."
    amount = f"{100 * scale['sigma']:.2f} %, or {100 * scale['sigma'] * width_m:.1f} cm across {across}"
    if scale["tapes"]:
        return f"{amount}, from picking the tape's ends. The tape's own error comes on top."
    return (
        f"{amount}, from the sensors' noise. The accelerometer's gain comes on top: "
        f"each 1 % is {width_m:.0f} cm."
    )


def surface_error(manifest: dict) -> str:
    points = manifest["points"]
    if points["median_sigma_m"] is None:
        return "Unknown: nothing was measured, and all of it is the depth network's guess."
    return (
        f"Half of the building's measured points have a sigma under {1e3 * points['median_sigma_m']:.0f} "
        "mm, and "
        f"95 % under {1e3 * points['p95_sigma_m']:.0f} mm. That leaves out the error of the camera's poses."
    )


def checked(manifest: dict) -> str:
    tapes = manifest["scale"]["tapes"]
    if len(tapes) < 2:
        advice = "A second taped distance would check it" if tapes else "Tape two distances in `cairn view`"
        return f"No length was checked against the building. {advice}."
    worst = max(tapes[1:], key=lambda tape: abs(tape["error_m"]))
    which = (
        "One other taped distance differs by"
        if len(tapes) == 2
        else f"{len(tapes) - 1} other taped distances differ by up to"
    )
    return (
        f"{which} {1e3 * abs(worst['error_m']):.0f} mm in {worst['taped_m']:g} m. Nothing else was checked."
    )


def on_earth(manifest: dict) -> str:
    if not (earth := manifest["earth"]):
        return (
            "Not placed: no GNSS fixes gave both a place and a heading. "
            "points.las is in the frame of points.ply."
        )
    heights = (
        "Its heights are the scan's own, since the fixes had none."
        if earth["height_sigma_m"] is None
        else f"Heights are above the ellipsoid, not the sea, with a sigma of {earth['height_sigma_m']:.2g} m."
    )
    return (
        f"points.las is in EPSG:{earth['epsg']}, by GNSS alone, "
        f"with a sigma of {earth['horizontal_sigma_m']:.2g} m "
        f"and {earth['heading_sigma_deg']:.2g} degrees. {heights} No ground control checked it."
    )


def left_out(manifest: dict) -> list[str]:
    return [
        f"Segment {part['segment']} ({part['keyframes']} keyframes, "
        f"{part['surfels']:,} surfels) never joined the "
        f"rest, so it is in no file here. The scan keeps it in segments/{part['segment']}/."
        for part in manifest["segments_left_out"]
    ]
