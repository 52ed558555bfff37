"""What can go wrong with a flight, in groups. Each group's defaults are a good rig on a good day."""

from dataclasses import dataclass
from typing import Literal

from cairn_bringup.simulator.checks import Checked, Spans, within


@dataclass(frozen=True)
class Stop(Checked):
    """A hover, a turn on the spot or a landing. It delays the rest of the route."""

    at_s: float = within(10.0, 0.0)
    lasts_s: float = within(4.0, 0.1)
    turn_deg: float = within(0.0, -720.0, 720.0)  # to the left, then the shorter way back to the wall
    landed: bool = False  # on the ground with the rotors still; getting there and back takes longer

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.landed and self.turn_deg:
            self.refuse("turn_deg", "A drone cannot turn on the ground: make two stops.")


@dataclass(frozen=True)
class WhipPan(Checked):
    """Away to the left and back, without stopping."""

    at_s: float = within(10.0, 0.0)
    lasts_s: float = within(1.0, 0.2)
    turn_deg: float = within(90.0, -180.0, 180.0)


@dataclass(frozen=True)
class Route(Checked):
    from_hand: bool = False  # `rest_s` is spent in a swaying, trembling hand
    start_pitch_deg: float = within(0.0, -90.0, 90.0)  # 90 faces the sky
    levels_at_s: float = within(3.0, 0.0)  # when it begins to tilt from there to the wall
    stops: tuple[Stop, ...] = ()
    whip_pans: tuple[WhipPan, ...] = ()
    calm_s: Spans = ()  # no gusts: a steady glide, or during a stop a dead-still hover
    corner: bool = False  # after the rows, round the right-hand corner and along a side wall
    returns: bool = False  # at the end, back to where the first row began
    pattern: Literal["rows", "columns", "head_on", "round"] = "rows"  # `rows` counts columns and laps too
    only: tuple[int, ...] = ()  # which of them are flown, from 0; with none given, all
    passes: int = within(1, 1)  # each retraces the last one, at a slightly different height and distance

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pattern not in ("rows", "columns", "head_on", "round"):
            self.refuse("pattern", "Give rows, columns, head_on or round.")


@dataclass(frozen=True)
class Scenery(Checked):
    blank_third: bool = False  # smooth plaster from the ground to the roof line, and no door
    plaster: bool = False  # lightly textured, in place of brick and ashlar
    ironwork: bool = False  # columns, drainpipes and a railing, 5 to 25 cm thick, that stand off the wall
    reflectance: float = within(0.0, 0.0, 1.0)  # of the panes; double glazing has about 0.15
    light: Literal["sunny", "harsh", "overcast"] = "sunny"  # harsh shadows are nearly black
    obstacle_until_s: float = within(0.0, 0.0)  # a sheeted scaffold tower stands before the wall until then
    obstacle_gap_m: float = within(1.5, 0.5, 3.0)  # between the two

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.light not in ("sunny", "harsh", "overcast"):
            self.refuse("light", "Give sunny, harsh or overcast.")


@dataclass(frozen=True)
class Imaging(Checked):
    fisheye: bool = False  # equidistant, 150 degrees wide
    readout_s: float = within(0.0, 0.0, 0.1)  # from the top row to the bottom; the stamp is the middle's
    exposure_s: float = within(0.0, 0.0, 0.1)  # for motion blur
    gain_steps: tuple[tuple[float, float], ...] = within((), 0.0)  # a time, and the brightness from then on
    flicker: float = within(0.0, 0.0, 1.0)  # the share by which the brightness swings at 100 Hz
    people_s: tuple[float, ...] = within((), 0.0)  # when somebody crosses the middle of the view
    airframe: bool = False  # legs and propellers in view


@dataclass(frozen=True)
class DepthCamera(Checked):
    """A first Kinect's figures. A disparity of 0.1 px is 2.3 mm at 1 m, and 21 mm at 3 m."""

    range_m: tuple[float, float] = within((0.5, 6.0), 0.05, 40.0)
    noise_px: float = within(0.06, 0.0, 2.0)  # of disparity, before it is rounded to eighths
    warp_px: float = within(0.03, 0.0, 2.0)  # a smooth error that is the same in every image
    holes: float = within(0.05, 0.0, 1.0)  # the share of each image that is lost in blotches
    delay_s: float = within(0.0, -0.03, 0.03)  # it is taken, and stamped, this long after the photo


@dataclass(frozen=True)
class ClockDrift(Checked):
    by_s: float = within(0.0, -1.0, 1.0)  # what the time offset gains: evenly over the flight, unless
    settling_s: float = within(0.0, 0.0)  # this gives a time constant


@dataclass(frozen=True)
class Miscalibration(Checked):
    """What the recording states, against the truth."""

    mount_deg: tuple[float, float, float] = within((0.0, 0.0, 0.0), -180.0, 180.0)  # about the camera's axes
    focal_share: float = within(0.0, -0.5, 0.5)  # 0.03 is 3 % too long
    k1: float = within(0.0, -0.2, 0.2)  # added to the first term of distortion


@dataclass(frozen=True)
class Imu(Checked):
    rate_hz: float = within(200.0, 50.0, 1000.0)  # unfiltered, so the rotors' tones alias
    broadband: float = within(0.0, 0.0)  # white vibration in flight, in multiples of the IMU's own noise
    gyro_step_rad_s: float = within(0.0, 0.0)  # readings are rounded to these
    accel_step_m_s2: float = within(0.0, 0.0)
    jitter_s: float = within(0.0, 0.0)  # stamps are off by up to this, either way
    stamp_step_s: float = within(0.0, 0.0, 0.02)  # and then rounded to this
    warming_rad_s: float = within(0.0, 0.0)  # how far the gyro's bias moves in the end
    warming_s: float = within(300.0, 1.0)  # its time constant

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jitter_s >= 0.5 / self.rate_hz:
            self.refuse("jitter_s", f"Give less than half a sample's period, {0.5 / self.rate_hz}.")


@dataclass(frozen=True)
class Gnss(Checked):
    sigma_m: tuple[float, float, float] = within((0.8, 0.8, 1.5), 0.001)  # east, north, up; true and stated
    heading_deg: float = within(0.0, -360.0, 360.0)  # of the world's x, anticlockwise from east
    antenna_m: tuple[float, float, float] = within((0.0, 0.0, 0.0), -2.0, 2.0)  # in the body's frame
    latency_s: float = within(0.0, 0.0, 1.0)  # a fix is this much older than its stamp
    multipath_s: Spans = ()  # the fixes jump, and their stated sigma does not
    multipath_m: tuple[float, float, float] = within((4.0, -3.0, 5.0), -1000.0, 1000.0)


@dataclass(frozen=True)
class Barometer(Checked):
    drift_pa_s: float = within(0.0, -10.0, 10.0)  # on top of its wander; 12 Pa are a metre
    wash_pa: float = within(0.0, -1000.0, 1000.0)  # a step, while the rotors run


@dataclass(frozen=True)
class Outages(Checked):
    black_s: Spans = ()  # the frames hold only the sensor's noise
    depth_s: Spans = ()  # the depth images are empty, as in sunlight
    camera_s: Spans = ()  # no frames
    imu_s: Spans = ()  # no samples


RTK = Gnss(sigma_m=(0.015, 0.015, 0.03))
