# A bag through the nodes of drone.launch.yaml, whose arguments apply here too, but for those set below.
launch:
  - arg: {name: bag, description: "The ROS 2 or ROS 1 bag to play."}
  - arg: {name: rate, default: "1.0", description: "Seconds of the bag for each second."}
  - arg: {name: image, default: "", description: "The bag's camera topic, if it has several."}
  - arg: {name: imu, default: "", description: "The bag's IMU topic, if it has several."}
  - arg: {name: depth_image, default: "", description: "The bag's depth topic, if it has several; or `none`."}
  - arg: {name: odometry_in, default: "", description: "The bag's topic of outside poses, to map from those."}

  # Here these four choose from the bag. What is chosen is played on the nodes' own topic names.
  - let: {name: recorded_image, value: $(var image)}
  - let: {name: recorded_imu, value: $(var imu)}
  - let: {name: recorded_depth, value: $(var depth_image)}
  - let: {name: recorded_odometry, value: $(var odometry_in)}
  - include:
      file: $(find-pkg-share cairn_bringup)/launch/drone.launch.yaml
      arg:
        - {name: image, value: image}
        - {name: imu, value: imu}
        - {name: camera_info, value: camera_info}
        - {name: depth_image, value: depth_image}
        - {name: depth_info, value: depth_info}
        - {name: pressure, value: pressure}
        - {name: gnss, value: gnss}
        - {name: odometry_in, value: odometry_in}
        - {name: use_sim_time, value: "true"}

  - node:
      pkg: cairn_bringup
      exec: replay_node
      namespace: cairn
      output: screen
      on_exit: shutdown
      param:
        - {name: bag, value: $(var bag), type: str}
        - {name: rate, value: $(var rate), type: str}
        - {name: image, value: $(var recorded_image), type: str}
        - {name: imu, value: $(var recorded_imu), type: str}
        - {name: depth, value: $(var recorded_depth), type: str}
        - {name: odometry_in, value: $(var recorded_odometry), type: str}
        - {name: split, value: $(var split)}
        - {name: out, value: $(var out), type: str}
        - {name: config, value: $(var config), type: str}
        - {name: calibration, value: $(var calibration), type: str}
