"""mediaio without `snap`: the yardstick for what that saves."""

from typing import ClassVar

from benchmarks.libraries import with_mediaio


class Reader(with_mediaio.Reader):
    """Reads exactly the frames that the sampler names."""

    snaps: ClassVar[bool] = False
