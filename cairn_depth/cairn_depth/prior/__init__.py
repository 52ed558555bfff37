"""From the network's predictions to inferred depth frames, where stereo has left holes."""
