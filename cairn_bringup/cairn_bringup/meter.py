"""Where this process's CPU time went."""

import time

PARTS = ("startup", "reading", "tracking", "depth", "network", "fusion", "finishing")


class Meter:
    def __init__(self) -> None:
        self.cpu_s, self._last_s = dict.fromkeys(PARTS, 0.0), 0.0

    def charge(self, part: str) -> None:
        """All the time since the last charge, or since the process began, so the parts add up."""
        now_s = time.process_time()
        self.cpu_s[part] += now_s - self._last_s
        self._last_s = now_s
