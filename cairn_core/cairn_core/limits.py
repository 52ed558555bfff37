"""The most that Cairn takes, far above any real rig. Each is checked before memory is spent on it."""

from cairn_core.errors import InputError

MOST_PIXELS = 100_000_000  # of one image; 8K has 33 million
MOST_MESSAGE_BYTES = 256 * 2**20  # unpacked, and the same for a bag's chunk; raw 8K colour has 95 MiB
MOST_UNPACKING_RATIO = 1000  # of a compressed file that unpacks to more than that
MOST_IMAGE_HZ = 1000
MOST_IMU_HZ = 20_000
_RATE_WINDOW_S = 0.2  # at the limit: more messages than any driver sends in one burst


class LimitError(InputError):
    """The input is past a limit. Readers pass over damage, but not over this."""


def check_pixels(width: int, height: int, what: str = "An image") -> None:
    if width * height > MOST_PIXELS:
        raise LimitError(
            f"{what} has {width} x {height} pixels, and the limit is {MOST_PIXELS // 10**6} megapixels. "
            "Use a smaller size; 1920 x 1080 is plenty."
        )


def check_message_bytes(size: int, what: str = "A message") -> None:
    if size > MOST_MESSAGE_BYTES:
        raise LimitError(
            f"{what} is larger than the limit of {MOST_MESSAGE_BYTES // 2**20} MiB. "
            "Record smaller images, in a bag with the usual size of chunk."
        )


class RateCheck:
    """Judges a sensor by its first stamps alone, so that no flight is refused once it is under way."""

    def __init__(self, sensor: str, most_hz: int):
        self.passed = False
        self._sensor, self._most_hz = sensor, most_hz
        self._first_ns: int | None = None
        self._stamps_ns: set[int] = set()  # repeated stamps are another fault

    def add(self, stamp_ns: int) -> None:
        if self.passed:
            return
        self._first_ns = stamp_ns if self._first_ns is None else self._first_ns
        self._stamps_ns.add(stamp_ns)
        if abs(stamp_ns - self._first_ns) >= _RATE_WINDOW_S * 1e9:
            self.passed = True
        elif len(self._stamps_ns) > self._most_hz * _RATE_WINDOW_S + 1:
            rate_hz = (len(self._stamps_ns) - 1) * 1e9 / (max(self._stamps_ns) - min(self._stamps_ns))
            raise LimitError(
                f"By its stamps the {self._sensor} runs at {rate_hz:,.0f} Hz, and the limit is "
                f"{self._most_hz:,} Hz. Check the stamps' unit, or lower the driver's rate."
            )
