"""How Cairn speaks of clocks."""

ONE_CLOCK = "Have all drivers stamp by one clock, and let it settle (NTP, the autopilot's time sync) first."
UNSTAMPED = (
    "The camera's stamps are zero, so its frames were stamped by their arrival, which is less exact. "
    "Have its driver fill them in."
)


def stepped(whose: str, step_ns: int, at_ns: int, times: int) -> str:
    """Of the first step."""
    step = f"stepped {_way(step_ns)}, {at_ns * 1e-9:.0f} s in"
    again = f", and {times} times in all" * (times > 1)
    outcome = "Cairn's stamps go on by the clock as it was before"
    return f"The clock of the {whose} {step}{again}. {outcome}. {ONE_CLOCK}"


def cut(jump_ns: int, at_ns: int, left_ns: int) -> str:
    return (
        f"The stamps jumped {_way(jump_ns)}, {at_ns * 1e-9:.0f} s in, and the view with them. A new segment "
        f"began there, whose stamps go on {duration(left_ns * 1e-9)} after the last before the jump."
    )


def _way(step_ns: int) -> str:
    return f"{'ahead' if step_ns > 0 else 'back'} by {duration(step_ns * 1e-9)}"


def other_epoch(sensor: str, motion: str, behind_ns: int, aligned: bool = True) -> str:
    way = "behind" if behind_ns > 0 else "ahead of"
    outcome = "Cairn set it by the order of arrival" if aligned else "Nothing can be mapped so"
    return (
        f"The {sensor}'s clock is {duration(behind_ns * 1e-9)} {way} the {motion}'s. {outcome}. {ONE_CLOCK}"
    )


def duration(seconds: float) -> str:
    for unit, size_s in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if abs(seconds) >= 2 * size_s:
            return f"{abs(seconds) / size_s:.0f} {unit}"
    return f"{abs(seconds):.1f} s" if abs(seconds) >= 1 else f"{1000 * abs(seconds):.0f} ms"
