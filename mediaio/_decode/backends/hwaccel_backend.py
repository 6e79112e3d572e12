"""libavcodec's decoders on a device of FFmpeg's hwaccel API. The pictures that are wanted are fetched to the host."""

from __future__ import annotations

import os
import threading

from mediaio._arrays.device import Device
from mediaio._decode.backends.software_backend import is_trusted, software_cache
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import HardwareError
from mediaio._runtime import machine, scheduler
from mediaio._runtime.fork import PerProcess
from mediaio_ext.convert.picture import layout
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.core.scheduler import SlotPool
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.decode.hardware_device import HardwareDevice
from mediaio_ext.decode.software import SoftwareSetup, accelerated_decoders
from mediaio_ext.demux.bitstream import is_monochrome_h264
from mediaio_ext.demux.codec import Codec

# What each type needs of FFmpeg, and of the machine.
_REMEDIES = {
    "vaapi": (
        "configured with --enable-vaapi",
        "install the GPU's VA driver (intel-media-va-driver or mesa-va-drivers), check that /dev/dri/renderD128 can be "
        "opened (the group render; in a container, --device /dev/dri), or name a node: 'vaapi:/dev/dri/renderD129'",
    ),
    "vulkan": ("of 6.1 or later, configured with --enable-vulkan", "install a Vulkan driver with video decoding"),
    "vdpau": ("configured with --enable-vdpau", "install the GPU's VDPAU driver, and set DISPLAY to an X server"),
    "videotoolbox": ("for macOS", "it needs a Mac"),
    "cuda": (
        "configured with --enable-nvdec",
        "install NVIDIA's driver (check with nvidia-smi), and start worker processes with 'spawn', not by a fork",
    ),
}
# FFmpeg can't say how many engines a device has. Each decoder also keeps a core busy with fetching and converting.
_MOST_AT_FULL_SPEED = 4

_opened: PerProcess[tuple[threading.Lock, dict[str, tuple[HardwareDevice, dict[str, str]]]]] = PerProcess(
    lambda: (threading.Lock(), {})
)


def _open(name: str) -> tuple[HardwareDevice, dict[str, str]]:
    """The device, and its type's decoder for each codec."""
    kind, _, which = name.partition(":")
    device, (build, driver) = HardwareDevice(kind), _REMEDIES[kind]
    if not (decoders := accelerated_decoders(device)):
        raise HardwareError(f"decoder={kind!r} needs an FFmpeg {build}; decoder='auto' needs none")
    try:
        device.open(os.fsencode(which) or None)
    except FFmpegError as error:
        raise HardwareError(f"the device for decoder={name!r} can't be opened ({error}); {driver}") from error
    return device, decoders


class HwaccelBackend:
    """`decoder` is a type, or a type, a colon and a device. Its pictures are converted for `device`."""

    # Before FFmpeg 8, a flush makes H.264's decoder create its hardware session anew.
    hardware = flows = libavcodec = True

    def __init__(self, decoder: str, device: Device) -> None:
        self.name = self.title = decoder.partition(":")[0]
        if decoder == "cuda" and device.context is not None:
            decoder = f"cuda:{device.context.device}"
        self._key, self._device = f"hwaccel {decoder}", device
        lock, opened = _opened.get()
        with lock:
            self._hardware, self._decoders = opened.get(decoder) or opened.setdefault(decoder, _open(decoder))

    def obstacle(self, codec: str, section: Section) -> str | None:
        pixel_format = section.format.pixel_format
        family, *_, has_alpha = layout(pixel_format)
        if codec not in self._decoders or family == "rgb" or has_alpha:
            return f"FFmpeg can't decode {codec} in {pixel_format} with {self.name}"
        if codec == "h264" and is_monochrome_h264(section):
            return f"FFmpeg would have {self.name} decode monochrome H.264 as 4:2:0"
        # NVDEC's chroma follows an even number of rows, and FFmpeg looks for it right after the last. FFmpeg 7.1
        # also makes an odd width even.
        if self.name == "cuda" and (section.format.height % 2 or section.format.width % 2):
            return "FFmpeg's cuda hwaccel spoils pictures of an odd height or width"
        return None

    def pool(self) -> SlotPool:
        width = min(machine.cores(), _MOST_AT_FULL_SPEED)
        return scheduler.pool(self._key, 2 * width, width)

    def width(self, codec: str, picture: PictureFormat) -> int:
        return self.pool().width

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        # An integrated GPU's surfaces are in the host's memory.
        return picture.height * picture.width * 32

    def cache(self) -> DecoderCache:
        return software_cache(self._device, self._key)

    def setup(self, codec: Codec, section: Section, reorder: int, *, careful: bool) -> SoftwareSetup:
        return SoftwareSetup(
            codec,
            self._decoders[codec.name],
            reorder,
            most_threads=1,
            trusting=is_trusted(codec, section),
            device=self._hardware,
            pixel_format=section.format.pixel_format,
        )
