# An autopilot through MAVROS. It streams its IMU only when asked; see docs/rigs.md.
reading:
  imu: /mavros/imu/data_raw
  pressure: /mavros/imu/static_pressure
  gnss: /mavros/global_position/raw/fix
