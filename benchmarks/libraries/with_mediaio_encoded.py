"""mediaio encoding all of a cut: the yardstick for codec="smart"."""

from benchmarks.libraries import with_mediaio


class Reader(with_mediaio.Reader):
    """With the default encoder and its default settings."""

    for_cuts = None
