"""Keeps the nodes of `ros2 launch` off the network, as `cairn launch` does its own."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction

from cairn_bringup.dds import confined


def generate_launch_description():
    def confine(context):
        context.environment.update(confined(context.environment))

    return LaunchDescription([OpaqueFunction(function=confine)])
