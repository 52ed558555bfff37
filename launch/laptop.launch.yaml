# The laptop's half of a split graph: depth, fusion, render and the page, for a drone that was launched with
# split:=true. drone.launch.yaml's `out`, `config`, `model` and `rviz` apply here too. See docs/rigs.md.
launch:
  - arg: {name: drone, description: "The drone's address, as in drone:=192.168.4.1."}

  - include:
      file: $(find-pkg-share cairn_bringup)/launch/drone.launch.yaml
      arg:
        - {name: split, value: "false"}
        - {name: tracking, value: "false"}

  - node:
      pkg: cairn_bringup
      exec: ground_node
      namespace: cairn
      output: screen
      respawn: "true"
      respawn_delay: 1.0
      respawn_max_retries: 10
      param:
        - {name: out, value: $(var out), type: str}
        - {name: drone, value: $(var drone), type: str}
