"""Arrays, frames and packets to files: encoder choice, encoding, muxing and destinations."""
