"""For `ros2 launch`, whose YAML can restart a node or end the graph with it, but not choose between the two.

`on_exit: shutdown` fires on every exit, and `respawn` ignores the exit code. `cairn launch` skips this file.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit, OnProcessStart

from cairn_bringup.restarts import Restarts


def generate_launch_description():
    restarts, graph = Restarts(), set()

    def on_start(event, _context):
        graph.add(Path(event.cmd[0]).name)

    def on_exit(event, context):
        name = Path(event.cmd[0]).name
        if not context.is_shutdown and restarts.judge(name, event.returncode, graph) == "end the graph":
            return [Shutdown(reason=f"{name} cannot go on")]
        return None

    handlers = OnProcessStart(on_start=on_start), OnProcessExit(on_exit=on_exit)
    return LaunchDescription([RegisterEventHandler(handler) for handler in handlers])
