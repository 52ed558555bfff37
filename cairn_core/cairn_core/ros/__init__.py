"""What the ROS 2 nodes share. Nothing else in Cairn imports rclpy or messages, but for the nodes."""
