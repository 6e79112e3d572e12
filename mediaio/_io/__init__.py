"""Bytes in and out: files, objects, HTTP, fsspec, HLS and destinations."""
