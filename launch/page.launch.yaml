# The pilot's page; see docs/page.md. drone.launch.yaml includes it, and it also runs alone beside any graph.
launch:
  - arg: {name: page, default: "true", description: "Whether to serve the pilot's page."}
  - arg: {name: page_host, default: 127.0.0.1, description: "0.0.0.0 lets a phone in, with a token."}
  - arg: {name: page_port, default: "8642", description: "If it is taken, the next free one is used."}
  - arg: {name: map_frame, default: map, description: "The frame of the cloud and the path."}

  - include: {file: $(find-pkg-share cairn_bringup)/launch/environment.yaml}

  - node:
      if: $(var page)
      pkg: cairn_bringup
      exec: page_node
      namespace: cairn
      output: screen
      respawn: "true"
      respawn_delay: 1.0
      respawn_max_retries: 10
      param:
        - {name: host, value: $(var page_host), type: str}
        - {name: port, value: $(var page_port), type: str}
        - {name: map_frame, value: $(var map_frame), type: str}
