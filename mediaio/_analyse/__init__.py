"""What is found by looking at all of a video: its shots."""
