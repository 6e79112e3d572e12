"""Bytes into a demuxer and out of a muxer."""
