"""transcode: each of a source's streams is copied, converted or encoded into a destination."""
