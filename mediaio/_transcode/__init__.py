"""transcode: one pass over a source, in which each stream is copied, converted or encoded."""
