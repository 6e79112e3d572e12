"""Containers, their packets, and what the packets' headers say."""
