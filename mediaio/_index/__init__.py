"""Each frame's place: its packet, its entry point and its time."""
