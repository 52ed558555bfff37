<?xml version="1.0"?>
<package format="3">
  <name>cairn_bringup</name>
  <version>0.1.0</version>
  <description>The cairn command, recordings, the simulator, the launch files, and the nodes around the stages.</description>
  <maintainer email="maintainers@example.org">Cairn developers</maintainer>
  <license>Apache-2.0</license>
  <exec_depend>cairn_core</exec_depend>
  <exec_depend>cairn_depth</exec_depend>
  <exec_depend>cairn_export</exec_depend>
  <exec_depend>cairn_fusion</exec_depend>
  <exec_depend>cairn_msgs</exec_depend>
  <exec_depend>cairn_render</exec_depend>
  <exec_depend>cairn_tracking</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_yaml</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <export><build_type>ament_python</build_type></export>
</package>
