"""ClipLoader: batches of clips from many sources."""
