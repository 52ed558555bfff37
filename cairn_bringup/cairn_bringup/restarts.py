"""What happens when a node that may be restarted ends. Both launchers go by this.

Launch YAML cannot say it: `on_exit: shutdown` fires on every exit, and `respawn` ignores the exit code.
"""

from collections import Counter
from collections.abc import Collection
from typing import Literal

MOST_RESTARTS = 10  # `respawn_max_retries` in the launch files
DELAY_S = 1.0  # and `respawn_delay`
_BAD_INPUT = 2

Verdict = Literal["restart", "go on without", "end the graph"]


class Restarts:
    def __init__(self) -> None:
        self._ends = Counter[str]()

    def judge(self, name: str, code: int, graph: Collection[str]) -> Verdict:
        """`graph` names all of the launch's programs."""
        self._ends[name] += 1
        if code == _BAD_INPUT and name.endswith("_node"):
            return "end the graph"
        if self._ends[name] <= MOST_RESTARTS:
            return "restart"
        # A flight is worth storing without its live map, but a replay would wait for that for ever.
        awaited = {"depth_node", "fusion_node", "air_node"} if "replay_node" in graph else set()
        return "end the graph" if name in {"tracking_node", "ground_node", *awaited} else "go on without"
