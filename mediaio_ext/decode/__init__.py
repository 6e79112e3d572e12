"""The decode loop, and libavcodec's decoders."""
