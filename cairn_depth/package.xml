<?xml version="1.0"?>
<package format="3">
  <name>cairn_depth</name>
  <version>0.1.0</version>
  <description>Keyframes in; depth with its uncertainty out.</description>
  <maintainer email="maintainers@example.org">Cairn developers</maintainer>
  <license>Apache-2.0</license>
  <exec_depend>cairn_core</exec_depend>
  <exec_depend>cairn_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <export><build_type>ament_python</build_type></export>
</package>
