"""Plans, the two feeders that carry them to decoders, damage, and the decoder factory."""
