"""Opens native decoders for a stream, and pairs each with the sink that its pictures need."""

from __future__ import annotations

import weakref

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.cuda_device import Gpu
from mediaio._arrays.device import Device
from mediaio._convert import Conversion
from mediaio._decode.backends.session_cache import Lease, SessionCache, surface_bytes
from mediaio._decode.decoder_choice import DecoderInfo, Selector, kind_of
from mediaio._demux.nal_framing import read_framing
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import check_size
from mediaio._index.frame_index import Index, Ints
from mediaio._runtime import tracing
from mediaio_ext.convert.sink import Sink
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import SoftwareDecoder
from mediaio_ext.demux import bitstream
from mediaio_ext.demux.codec import Codec

Addresses = NDArray[np.uint64]
_USUAL_SURFACES = 17


class Engine:
    """One native decoder. It is used by one thread at a time."""

    def __init__(
        self, backend: Backend, decoder: native.Decoder, threads: int, lease: tuple[SessionCache, Lease] | None
    ):
        self.decoder = decoder
        self.threads = threads
        self.hardware = lease is not None
        self._backend = backend
        self._sink: Sink | None = None
        self._conversion: Conversion | None = None
        self._healthy = [True]
        # An abandoned loop or reader gives its decoder back too.
        self._release = weakref.finalize(self, _release, lease, self._healthy)
        self._release.atexit = False

    def fill(self, conversion: Conversion, frames: Ints, addresses: Addresses) -> tuple[int, int]:
        """One native call: how many frames it wrote, and why no more."""
        if conversion is not self._conversion:
            self._conversion, self._sink = conversion, None
        with tracing.Span("decode", self._backend.selector.name, "nvdec" if self.hardware else "software") as span:
            self.decoder.conversions = span.parts("convert")
            done, status = self.decoder.fill(self._sink, frames, addresses)
        if status != native.UNFIT:
            return done, status
        check_size(self.decoder.height, self.decoder.width, self._backend.selector.name)
        self._sink = conversion.sink(self.decoder.height, self.decoder.width, self._backend.device.context)
        return done, native.PAUSED

    def close(self, *, healthy: bool = True) -> None:
        self._healthy[0] = healthy
        self._sink = None
        self._release()


def _release(lease: tuple[SessionCache, Lease] | None, healthy: list[bool]) -> None:
    if lease is not None:
        lease[0].release(lease[1], healthy=healthy[0])


class Backend:
    """How one stream is decoded: by what, to which device, in which colours."""

    def __init__(self, selector: Selector, codec: Codec, device: Device, matrix: int | None) -> None:
        self.selector = selector
        self.device = device
        self.obstacle: str | None = None
        """Why NVDEC can't take any of this stream. Set beforehand, or when it fails."""
        self.options: dict[str, str] = {}
        """For FFmpeg's decoder."""
        self._codec = codec
        self._matrix = matrix

    def choose(self, section: Section) -> DecoderInfo:
        unclean = None if section.enterable else "these frames come before the stream's first keyframe"
        return self.selector.choose(section.format, self.obstacle or unclean)

    def engines(self, section: Section | None = None) -> int:
        """How many of the GPU's engines can decode a section; without one, how many it has."""
        assert isinstance(self.device, Gpu)
        limits = self.device.limits(kind_of(self._codec.name, section.format) if section else ("h264", "4:2:0", 8))
        return limits.engines if limits else 1

    def decoder_bytes(self, section: Section, hardware: bool) -> int:
        """Roughly what one more decoder takes of the device's memory."""
        picture = section.format
        if hardware:
            return surface_bytes(kind_of(self._codec.name, picture), picture.height, picture.width, _USUAL_SURFACES)
        return picture.height * picture.width * (6 if self.device.context else 16)

    def open(self, section: Section, *, hardware: bool, threads: int, index: Index | None) -> Engine:
        """Without an index, the decoder behaves as in a plain decode."""
        if not hardware:
            codec = self._codec.with_extradata(section.extradata)
            reorder = max(index.reorder if index else 0, section.format.reorder) if codec.name == "h264" else 0
            software = SoftwareDecoder(codec, self.selector.software_name(), threads, reorder, options=self.options)
            if index and section.enterable and codec.name == "h264":
                software.trust_entry_points()
            return Engine(self, software, threads, None)
        # A build without NVIDIA's headers lacks this module.
        from mediaio_ext.cuda.nvdec import NvdecDecoder

        assert isinstance(self.device, Gpu)
        picture, framing = section.format, read_framing(self._codec.name, section.extradata)
        lease = self.device.pool.acquire(kind_of(self._codec.name, picture), picture.height, picture.width)
        decoder = NvdecDecoder(lease.session, framing.header, framing.length_size, picture.height, picture.width)
        return Engine(self, decoder, 1, (self.device.pool, lease))

    def colour(self, section: Section, hardware: bool) -> tuple[int, int]:
        """The matrix and range for a decoder, -1 where each picture's own is to be used.

        FFmpeg's H.264 decoder keeps the last tags that it saw, so a section's are the same however it is reached.
        """
        fixed = hardware or (section.enterable and self._codec.name in bitstream.SYNTAXES)
        matrix = self._matrix if self._matrix is not None else section.format.matrix if fixed else -1
        return matrix, int(section.format.full_range) if fixed else -1
