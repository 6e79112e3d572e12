"""Transforms, folded into one conversion."""
