"""How Cairn speaks of clocks."""


def duration(seconds: float) -> str:
    for unit, size_s in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if abs(seconds) >= 2 * size_s:
            return f"{abs(seconds) / size_s:.0f} {unit}"
    return f"{abs(seconds):.1f} s" if abs(seconds) >= 1 else f"{1000 * abs(seconds):.0f} ms"
