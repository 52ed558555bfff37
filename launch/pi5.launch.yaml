# The reference rig: a Pi 5, a Camera Module 3 and MAVROS; see docs/first_flight.md. It starts the drivers,
# records a bag into `out` and maps. The arguments of drone.launch.yaml and record.launch.yaml apply too.
launch:
  - arg: {name: out, default: cairn-scan, description: "The folder for the scan, and for each battery's bag."}
  - arg: {name: calibration, default: "", description: "The file from `cairn calibrate`. Without it, it only records."}
  - arg: {name: fcu_url, default: "/dev/ttyAMA0:921600", description: "The autopilot's port and baud rate."}
  - arg: {name: orientation, default: "0", description: "180 for a camera that is mounted upside down."}
  - arg: {name: map, default: "true", description: "Whether to map."}
  - arg: {name: record, default: "true", description: "Whether to record."}
  - arg: {name: bag, default: $(var out)/bag, description: "The bag's folder. If it exists, NAME-2 is taken."}
  - arg: {name: config, default: "", description: "Settings files, which win over the rig's profiles."}
  # The driver makes each JPEG once, for the bag. Tracking decodes it for what the raw image would cost.
  - arg: {name: image, default: /camera/image_raw/compressed, description: "The camera's topic."}

  - let: {name: config, value: "pi5,mavros,camera_ros,$(var config)"}
  # Before the drivers too: among MAVROS's services is one that arms the drone.
  - include: {file: $(find-pkg-share cairn_bringup)/launch/environment.yaml}

  # Changing the size, the mode or the focus calls for a new calibration.
  - node:
      <<: &restarted {output: screen, respawn: "true", respawn_delay: 1.0, respawn_max_retries: 10}
      pkg: camera_ros
      exec: camera_node
      param:
        - {name: camera, value: 0}
        - {name: sensor_mode, value: "2304:1296", type: str}  # the whole view, binned: 17 ms of readout
        - {name: width, value: 768}
        - {name: height, value: 432}
        - {name: format, value: RGB888, type: str}  # bgr8, which the driver can compress; NV21 it cannot
        - {name: orientation, value: $(var orientation)}
        - {name: jpeg_quality, value: 90}
        - {name: FrameDurationLimits, value: [66667, 66667]}  # microseconds: 15 Hz
        - {name: AfMode, value: 0}  # manual
        - {name: LensPosition, value: 0.3}  # dioptres: sharp from a metre on
        # Short: 5 ms at most until the gain rises. A fixed ExposureTime would suit sun or shade, not both.
        - {name: AeExposureMode, value: 1}

  # It holds many nodes, so it is given no name, and each of them sees these parameters.
  - node:
      <<: *restarted
      pkg: mavros
      exec: mavros_node
      namespace: mavros
      param:
        - {name: fcu_url, value: $(var fcu_url), type: str}
        - {name: plugin_allowlist, value: [sys_status, sys_time, command, imu, global_position]}
        - {name: timesync_rate, value: 10.0}  # off by default, and samples are then stamped on arrival

  - node: {<<: *restarted, pkg: cairn_bringup, exec: imu_rate_node, namespace: cairn}

  - include:
      if: $(var record)
      file: $(find-pkg-share cairn_bringup)/launch/record.launch.yaml
      arg:
        - {name: alone, value: "false"}

  - include: {if: $(var map), file: $(find-pkg-share cairn_bringup)/launch/drone.launch.yaml}
  - include: {unless: $(var map), file: $(find-pkg-share cairn_bringup)/launch/restarts.launch.py}
