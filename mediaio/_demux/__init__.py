"""Sources, stream choice and the index."""
