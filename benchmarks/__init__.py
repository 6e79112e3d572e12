"""Times mediaio beside whichever of its peers are installed. See `python -m benchmarks --help`."""
