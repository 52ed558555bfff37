"""Records a live rig's topics to a bag."""
