<?xml version="1.0"?>
<package format="3">
  <name>cairn_core</name>
  <version>0.1.0</version>
  <description>What Cairn's stages share: records, geometry, cameras, settings, the scan file and the ROS plumbing.</description>
  <maintainer email="maintainers@example.org">Cairn developers</maintainer>
  <license>Apache-2.0</license>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>cairn_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <export><build_type>ament_python</build_type></export>
</package>
