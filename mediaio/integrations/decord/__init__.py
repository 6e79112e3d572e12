"""decord's interface over mediaio's readers. It needs torch only for the bridge to torch.

from mediaio.integrations import decord
"""

import sys

from mediaio.integrations._aliases import install_as
from mediaio.integrations._errors import not_offered
from mediaio.integrations.decord import _readers, bridge, logging, ndarray
from mediaio.integrations.decord import ndarray as nd
from mediaio.integrations.decord._ffi import base
from mediaio.integrations.decord._ffi.base import DECORDError, DECORDLimitReachedError
from mediaio.integrations.decord._readers import AudioReader, AVReader, VideoReader
from mediaio.integrations.decord.ndarray import cpu, gpu

__all__ = [
    "AVReader",
    "AudioReader",
    "DECORDError",
    "DECORDLimitReachedError",
    "VideoReader",
    "audio_reader",
    "av_reader",
    "base",
    "bridge",
    "cpu",
    "gpu",
    "install",
    "logging",
    "nd",
    "ndarray",
    "video_reader",
]

audio_reader = av_reader = video_reader = _readers

__version__ = "0.6.0"
"""The release of decord whose interface this is."""

__getattr__ = not_offered("decord", {"VideoLoader": "use mediaio.ClipLoader"})


def install() -> None:
    """Make `import decord` give this package. Raises StateError if the real one has been imported already."""
    install_as("decord", sys.modules[__name__])
