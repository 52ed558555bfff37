# Records a live rig to a bag that `cairn map` takes with no options. Topics that are not named are found.
launch:
  - arg: {name: bag, default: cairn-bag, description: "The bag's folder. If it exists, NAME-2 is taken, and so on."}
  - arg: {name: max_gb, default: "8", description: "Recording stops at this size."}
  - arg: {name: spare_gb, default: "2", description: "Recording stops when only this much of the card is free."}
  - arg: {name: seconds, default: "0", description: "Recording stops after this time, unless it is 0."}
  - arg: {name: image, default: image, description: "The camera's topic. Its compressed copy is preferred."}
  - arg: {name: imu, default: imu, description: "The IMU's topic."}
  - arg: {name: depth_image, default: depth_image, description: "A depth camera's topic."}
  - arg: {name: pressure, default: pressure, description: "The barometer's topic."}
  - arg: {name: gnss, default: gnss, description: "The GNSS receiver's topic."}
  - arg: {name: calibration, default: "", description: "Calibration files for the bag to carry, with commas."}
  - arg: {name: config, default: "", description: "Settings files or rig profiles, which may name the topics."}
  - arg: {name: alone, default: "true", description: "False beside other nodes, which go on when recording stops."}

  - include: {file: $(find-pkg-share cairn_bringup)/launch/environment.yaml}

  - node:
      <<: &recorder
        pkg: cairn_bringup
        exec: recorder_node
        namespace: cairn
        output: screen
        param:
          - {name: bag, value: $(var bag), type: str}
          - {name: max_gb, value: $(var max_gb), type: str}
          - {name: spare_gb, value: $(var spare_gb), type: str}
          - {name: seconds, value: $(var seconds), type: str}
          - {name: calibration, value: $(var calibration), type: str}
          - {name: config, value: $(var config), type: str}
          - {name: alone, value: $(var alone)}
        remap:
          - {from: image, to: $(var image)}
          - {from: imu, to: $(var imu)}
          - {from: depth_image, to: $(var depth_image)}
          - {from: pressure, to: $(var pressure)}
          - {from: gnss, to: $(var gnss)}
      if: $(var alone)
      on_exit: shutdown

  - node: {<<: *recorder, unless: $(var alone), respawn: "true", respawn_delay: 1.0, respawn_max_retries: 10}
