"""FFmpeg's filter graphs."""
