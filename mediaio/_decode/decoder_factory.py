"""Chooses, opens and replaces a video stream's decoders. It is free of the driver: a back end stands for that."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import Device
from mediaio._decode.backends.backend import Backend
from mediaio._decode.backends.hwaccel_backend import HwaccelBackend
from mediaio._decode.backends.nvdec_backend import nvdec_of
from mediaio._decode.backends.software_backend import SoftwareBackend
from mediaio._decode.decode_options import HWACCELS, MATRICES, DecodeOptions
from mediaio._decode.frame_targets import FrameTarget
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import HDR_TRANSFERS, PictureFormat, check_size, default_decoder
from mediaio._errors import ArgumentError, FormatError, HardwareError
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public
from mediaio_ext.convert.sink import Sink
from mediaio_ext.core.errors import DriverError
from mediaio_ext.decode.decoder import Decoder, Setup
from mediaio_ext.decode.decoder_cache import DecoderCache, Owner
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup
from mediaio_ext.demux import bitstream
from mediaio_ext.demux.codec import Codec

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context
    from mediaio_ext.decode.run_job import Task

# FFmpeg's own VP8 and VP9 decoders ignore the alpha plane that WebM keeps beside each packet.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_KEPT_SINKS = 32
# Such a picture makes a decoder show all that it holds and forget it, wherever in the stream that came from.
_HAVE_IDR_PICTURES = ("h264", "hevc")
_PROGRESSIVE = {"hevc", "vp8", "vp9", "av1", "mpeg1video"}
_DEINTERLACING = "its frames may be interlaced, and deinterlace=True works on the software decoder's"
_LASTING_DAMAGE = "NVDEC reports no damage in VP8, and after any it also gets later keyframes' GOPs wrong"
# ITU-T H.273 codes. The primaries are those that tone mapping tells from BT.2020's.
_UNSPECIFIED, _PRIMARIES = 2, {"bt709": 1, "smpte432": 12}


@public
@dataclass(frozen=True)
class DecoderInfo:
    """The decoder that a reader uses."""

    name: str
    """Either "nvdec", a type of hwaccel such as "vaapi", or the name of an FFmpeg decoder."""
    hardware: bool
    reason: str
    """Why this one was chosen."""


def hardware_backend(device: Device) -> Backend | None:
    return None if device.context is None else nvdec_of(device.context)


def hardware_for(options: DecodeOptions, device: Device) -> Backend | None:
    return HwaccelBackend(options.decoder, device) if options.names_hwaccel else hardware_backend(device)


class OpenDecoder:
    """A one-pass decoder, with the sinks that its pictures need. It is used by one thread at a time."""

    def __init__(self, factory: DecoderFactory, backend: Backend, section: Section, threads: int, reorder: int) -> None:
        self.backend, self.section, self.threads, self.reorder = backend, section, threads, reorder
        self.hardware = backend.hardware
        self.native = backend.cache().acquire(factory.setup(backend, section, reorder), threads)
        self._name = factory.name
        self._sinks: dict[FrameTarget, Sink] = {}
        self._size = 0, 0
        self._keep = [backend.hardware]
        # An abandoned loop or reader gives its decoder back too.
        self._release = weakref.finalize(self, _release, backend.cache(), self.native, self._keep)
        self._release.atexit = False

    def show(self, target: FrameTarget, address: int, context: Context | None) -> None:
        """Write the frame that `peek` found, into a GPU's memory or the host's. It may be written several times."""
        size = self.native.height, self.native.width
        if size != self._size or len(self._sinks) == _KEPT_SINKS:
            check_size(*size, self._name)
            self._sinks, self._size = {}, size
        self.native.show(
            self._sinks.get(target) or self._sinks.setdefault(target, target.sink(*size, context)), address
        )

    # `native` goes back to its cache with this object's last reference, so only these may call it on a temporary.

    def drop(self) -> None:
        self.native.drop()

    def end(self) -> None:
        self.native.end()

    def close(self, *, healthy: bool = True) -> None:
        self._keep[0], self._sinks = self._keep[0] and healthy, {}
        self._release()


def _release(cache: DecoderCache, decoder: Decoder, keep: list[bool]) -> None:
    cache.release(decoder, keep[0])


class DecoderFactory:
    """How one stream is decoded: by what, to which device, and in which colours. `tags` are the stream's metadata."""

    def __init__(self, name: str, codec: Codec, tags: dict[str, str], options: DecodeOptions) -> None:
        self.name, self.codec, self.options = name, codec, options
        self.device = get_device(options.device)
        self.obstacle: str | None = None
        """Why the hardware can't take any of this stream. It is also set when that fails."""
        self.owner = Owner()
        self._hardware = hardware_for(options, self.device)
        self.hardware_name = "nvdec" if self._hardware is None else self._hardware.name
        self.rule_out_nvdec(options.software_reason)
        has_alpha = codec.name in _ALPHA_DECODERS and {k.lower(): v for k, v in tags.items()}.get("alpha_mode") == "1"
        alpha_decoder = _ALPHA_DECODERS[codec.name] if has_alpha else None
        software = self._software_name(alpha_decoder)
        implied = {"flags2": "+export_mvs"} if options.motion_vectors else {}
        implied |= {"skip_loop_filter": "all"} if options.rough and codec.name in ("h264", "hevc") else {}
        self._software = SoftwareBackend(software, {**options.codec_options, **implied}, self.device)
        if options.codec_options:
            with translated(name, ArgumentError):
                unknown = (
                    SoftwareDecoder().open(SoftwareSetup(codec, software, 0, options.codec_options)).unused_options
                )
            if unknown:
                raise ArgumentError(f"{name}: {software} has no option {unknown[0]!r}")
        self.side_alpha = software == alpha_decoder
        """Whether pictures have an alpha plane that the codec's usual decoder does not see."""
        if self.side_alpha:
            self.obstacle = "hardware does not decode alpha planes"
        elif options.codec_options and options.names_hwaccel:
            self.obstacle = "the decoder's options are the software decoder's"

    def rule_out_nvdec(self, reason: str | None) -> None:
        """The stream needs libavcodec's parsers or its frames, which a hwaccel has too."""
        if self._hardware is None or not self._hardware.libavcodec:
            self.obstacle = self.obstacle or reason

    def _software_name(self, alpha_decoder: str | None) -> str:
        usual, options, decoders = default_decoder(self.codec, self.name), self.options, self.codec.decoders()
        if options.decoder != "software" and not options.allows_hardware:
            if options.decoder not in decoders:
                names = ", ".join(map(repr, ["auto", "nvdec", "software", *decoders, *HWACCELS]))
                raise ArgumentError(
                    f"{self.name}: decoder={options.decoder!r} can't decode {self.codec.name}; use {names}"
                )
            return options.decoder
        if alpha_decoder is None or not (options.alpha or (options.alpha is None and not options.demands_hardware)):
            return usual
        if options.alpha and alpha_decoder not in decoders:
            raise FormatError(f"{self.name}: its alpha plane needs an FFmpeg with libvpx; format='rgb' leaves it out")
        return alpha_decoder if alpha_decoder in decoders else usual

    def _objection(self, section: Section) -> str | None:
        """Why the hardware is not to decode a section."""
        if not self.options.allows_hardware:
            return f"decoder={self.options.decoder!r} was asked for"
        reason: str | None = "NVDEC needs device='cuda'"
        if self._hardware is not None:
            unclean = None if section.enterable else "these frames come before the stream's first keyframe"
            weaves = self.options.deinterlace and not self._hardware.libavcodec
            woven = _DEINTERLACING if weaves and self._may_be_interlaced(section) else None
            on_nvdec = self._hardware.name in ("nvdec", "cuda") and not self.options.demands_hardware
            lasting = _LASTING_DAMAGE if on_nvdec and self.codec.name == "vp8" else None
            reason = self.obstacle or unclean or woven or lasting or self._hardware.obstacle(self.codec.name, section)
        if reason is not None and self.options.demands_hardware:
            raise HardwareError(f"{self.name}: {reason}; decoder='auto' decodes in software where NVDEC can't")
        return reason

    def _may_be_interlaced(self, section: Section) -> bool:
        name = self.codec.name
        return section.interlaced or not section.enterable if name == "h264" else name not in _PROGRESSIVE

    def backend(self, section: Section, *, careful: bool = False) -> Backend:
        """Only software on one thread is `careful`: it says which packet is damaged, and always conceals it alike."""
        if careful and not self.options.demands_hardware:
            return self._software
        return self._software if self._objection(section) or careful or self._hardware is None else self._hardware

    def choose(self, section: Section) -> DecoderInfo:
        backend, able = self.backend(section), f"the GPU can decode {self.codec.name} in {section.format.pixel_format}"
        return DecoderInfo(backend.name, backend.hardware, self._objection(section) or able)

    def setup(self, backend: Backend, section: Section, reorder: int, *, careful: bool = False) -> Setup:
        codec = (
            self.codec if section.extradata == self.codec.extradata else self.codec.with_extradata(section.extradata)
        )
        depth = max(reorder, section.format.reorder) if codec.name == "h264" else 0
        cache, colour = self.owner.use(backend.cache()), self.colour(section, backend)
        # With frame threads, H.264's decoder exports the vectors of a picture that another thread has yet to finish.
        setup = backend.setup(codec, section, depth, careful=careful or self.options.motion_vectors)
        flows = backend.flows and codec.name in _HAVE_IDR_PICTURES
        woven = self.options.deinterlace and self._may_be_interlaced(section)
        return setup.assign(
            cache, self.owner.number, colour, hardware=backend.hardware, flows=flows, deinterlaces=woven
        )

    def suitable(
        self, decoder: OpenDecoder | None, section: Section, threads: int, reorder: int, *, careful: bool
    ) -> OpenDecoder:
        """A decoder that has seen nothing, for a section: the given one if it will do, or else one in its place."""
        while True:
            backend = self.backend(section, careful=careful)
            count = 1 if backend.hardware or careful else threads
            depth = max(reorder, section.format.reorder) if self.codec.name == "h264" else 0
            wanted = backend, section, count, depth
            try:
                if decoder is None or (decoder.backend, decoder.section, decoder.threads, decoder.reorder) != wanted:
                    if decoder is not None:
                        decoder.close()
                    decoder = None
                    return OpenDecoder(self, *wanted)
                decoder.native.start()
                return decoder
            except DriverError as error:
                if not backend.hardware:
                    raise
                self.give_up_hardware(decoder, error)

    def give_up_hardware(self, decoder: OpenDecoder | None, error: DriverError) -> None:
        """After it has failed. The next decoder is software's, unless the caller has demanded hardware."""
        if decoder is not None:
            decoder.close(healthy=False)
        self.obstacle = f"{self._hardware.title if self._hardware else 'NVDEC'} failed on this stream: {error}"

    def can_be_more_careful(self, decoder: OpenDecoder | Task) -> bool:
        return not self.options.demands_hardware if decoder.hardware else decoder.threads > 1

    def chosen_matrix(self, picture: PictureFormat) -> int | None:
        """What `color_matrix` puts in place of the picture's own, if anything."""
        if self.options.color_matrix != "auto":
            return MATRICES.get(self.options.color_matrix or "")
        is_large = picture.height > 576 or picture.width >= 1280
        return MATRICES["bt709"] if is_large and picture.matrix == _UNSPECIFIED else None

    def colour(self, section: Section, backend: Backend) -> tuple[int, int, int, int]:
        """The matrix, range, transfer and primaries for a decoder; -1 where each picture's own is to be used.

        FFmpeg's H.264 decoder keeps the last tags that it saw, so a section's are the same however it is reached.
        """
        picture = section.format
        fixed = not backend.libavcodec or (section.enterable and self.codec.name in bitstream.SYNTAXES)
        matrix = self.chosen_matrix(picture) if self.options.color_matrix else None
        if not fixed:
            return matrix or -1, -1, -1, -1
        # Broadcasters tag HLG as BT.2020's SDR, and name the true curve in an SEI message that only decoders read.
        own = backend.libavcodec and picture.color_transfer == "bt2020-10"
        transfer = -1 if own else HDR_TRANSFERS.get(picture.color_transfer or "", _UNSPECIFIED)
        primaries = _PRIMARIES.get(picture.color_primaries or "", _UNSPECIFIED)
        return matrix or picture.matrix, int(picture.full_range), transfer, primaries
