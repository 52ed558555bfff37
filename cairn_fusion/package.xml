<?xml version="1.0"?>
<package format="3">
  <name>cairn_fusion</name>
  <version>0.1.0</version>
  <description>Depth frames in; the surfel map out.</description>
  <maintainer email="maintainers@example.org">Cairn developers</maintainer>
  <license>Apache-2.0</license>
  <exec_depend>cairn_core</exec_depend>
  <exec_depend>cairn_msgs</exec_depend>
  <exec_depend>cairn_render</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <export><build_type>ament_python</build_type></export>
</package>
