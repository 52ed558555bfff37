# ArduPilot through AP_DDS; see docs/rigs.md.
reading:
  imu: /ap/imu/experimental/data
  gnss: /ap/navsat
