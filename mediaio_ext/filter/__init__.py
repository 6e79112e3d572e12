"""libavfilter's graphs."""
