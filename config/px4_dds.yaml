# PX4 through uXRCE-DDS. Live, the px4_msgs of its firmware must be sourced; see docs/rigs.md.
reading:
  imu: /fmu/out/sensor_combined
