"""mediaio without tone mapping: the yardstick for what that costs."""

from typing import Any, ClassVar

from benchmarks.libraries import with_mediaio


class Reader(with_mediaio.Reader):
    """Leaves HDR as it is."""

    for_hdr: ClassVar[dict[str, Any]] = {"tone_map": False}
