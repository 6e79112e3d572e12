"""Containers: opening them, reading and seeking their packets, and probing."""
