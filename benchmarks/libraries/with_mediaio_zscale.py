"""mediaio with FFmpeg's usual graph for tone mapping in place of its own kernel."""

from typing import Any, ClassVar

from benchmarks.libraries import with_mediaio

_GRAPH = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=hable,zscale=t=bt709,format=gbrp"


class Reader(with_mediaio.Reader):
    """The filter runs at the full size, before the transforms."""

    for_hdr: ClassVar[dict[str, Any]] = {"tone_map": False, "filter": _GRAPH}
