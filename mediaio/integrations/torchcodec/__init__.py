"""TorchCodec's interface over mediaio's readers and writers.

from mediaio.integrations import torchcodec
torchcodec.install()    # `import torchcodec` now gives this, in other libraries too
"""

import sys

from mediaio import ffmpeg_utils
from mediaio.integrations._aliases import install_as
from mediaio.integrations.torchcodec import decoders, encoders, samplers, transforms
from mediaio.integrations.torchcodec._results import AudioSamples, Frame, FrameBatch

__all__ = [
    "AudioSamples",
    "Frame",
    "FrameBatch",
    "decoders",
    "encoders",
    "ffmpeg_major_version",
    "install",
    "samplers",
    "transforms",
]

__version__ = "1.0.0"
"""The release of TorchCodec whose interface this is."""

# libavcodec 59 is FFmpeg 5's, and each major release since has added one.
ffmpeg_major_version = ffmpeg_utils.get_versions()["libavcodec"][0] - 54


def install() -> None:
    """Make `import torchcodec` give this package. Call it before importing a library that looks for TorchCodec.

    Raises StateError if the real one has been imported already.
    """
    install_as("torchcodec", sys.modules[__name__])
