"""Encoders and muxers."""
