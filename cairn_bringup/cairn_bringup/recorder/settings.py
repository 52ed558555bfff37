from dataclasses import dataclass

from cairn_core.settings import setting


@dataclass(frozen=True)
class Limits:
    max_gb: float = setting(8.0, "The bag's greatest size", (1e-6, 1e6))
    spare_gb: float = setting(2.0, "Room that is left on the card, for the scan", (0.0, 1e9))
    seconds: float = setting(0.0, "How long to record, from the first image; 0 for no limit", (0.0, 1e6))
