"""FFmpeg's errors, log and libraries."""
