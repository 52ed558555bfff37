"""Images and IMU in; poses and keyframes out."""
