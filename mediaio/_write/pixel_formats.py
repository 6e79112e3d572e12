"""Which pixel format an encoder is given."""

from __future__ import annotations

import dataclasses

from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._write.encoders import all_encoders
from mediaio_ext.convert.packer import pixel_layout
from mediaio_ext.core.descriptions import EncoderTraits, PixelLayout
from mediaio_ext.decode.software import LIBRARY_VERSION

# For the encoders that take anything.
_PLAIN = (
    "yuv420p", "yuv420p10le", "yuv444p", "yuv444p16le", "rgb24", "rgba", "gray", "rgb48le", "rgba64le", "gray16le",
)  # fmt: skip
_DEEP_ENCODERS = ("libx265", "libvpx-vp9", "libaom-av1", "libx264", "prores_ks", "ffv1", "png")
# NVENC takes 10-bit samples in the high bits of 16, with 4:2:0 chroma in one plane.
_NVENC = {"yuv420p": "nv12", "yuv420p10le": "p010le", "yuv444p": "yuv444p", "yuv444p10le": "yuv444p16le"}
_NEED_EVEN_SIZE = {"h264", "hevc"}


def layout_of(name: object) -> PixelLayout:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"pixel_format must be a name such as 'yuv420p', not {name!r}")
    layout = pixel_layout(name)
    if layout is None:
        raise ArgumentError(f"FFmpeg has no pixel format {name!r}; common ones are 'yuv420p', 'yuv444p', 'yuv420p10le'")
    return layout


def is_nvenc(traits: EncoderTraits) -> bool:
    return traits.name.endswith("_nvenc")


def _layouts(traits: EncoderTraits) -> list[PixelLayout]:
    names = traits.formats or _PLAIN
    if is_nvenc(traits):
        names = tuple(name for name in _NVENC if traits.codec != "h264" or "10" not in name)
    if traits.codec == "wrapped_avframe":  # Y4M
        names = tuple(name for name in names if not name.startswith("rgb"))
    return list(filter(None, map(pixel_layout, names)))


def stored_as(traits: EncoderTraits, layout: PixelLayout) -> PixelLayout:
    """The format of the frames that the encoder takes for a stream in `layout`.

    Its depth stays the stream's: NVENC drops any further bits without rounding.
    """
    return dataclasses.replace(layout_of(_NVENC[layout.name]), depth=layout.depth) if is_nvenc(traits) else layout


def _deep_encoders(depth: int) -> str:
    known = all_encoders()
    able = [key for key in _DEEP_ENCODERS if key in known and any(one.depth >= depth for one in _layouts(known[key]))]
    return ", ".join(map(repr, able))


def warn_of_lost_depth(traits: EncoderTraits, depth: int, layout: PixelLayout, name: str) -> None:
    """For a `layout` that the caller did not name."""
    if layout.depth < depth:
        warn(
            f"{name}: {traits.name} keeps {layout.depth} of the {depth} bits here. Use a codec and a pixel_format that "
            f"keep more ({_deep_encoders(min(depth, 16))}), or name a pixel_format to accept the loss"
        )


def _too_deep(traits: EncoderTraits, depth: int, name: str) -> ArgumentError:
    best = max(_layouts(traits), key=lambda layout: (layout.family != "gray", layout.depth))
    return ArgumentError(
        f"{name}: {traits.name} can't keep {depth} bits. Use a codec that can ({_deep_encoders(depth)}), "
        f"or pass pixel_format={best.name!r} to reduce the depth to {best.depth}"
    )


def named_layout(traits: EncoderTraits, pixel_format: str, name: str) -> PixelLayout:
    wanted, layouts = layout_of(pixel_format), _layouts(traits)
    if is_nvenc(traits):
        wanted = layout_of({stored: shown for shown, stored in _NVENC.items()}.get(wanted.name, wanted.name))
    if wanted in layouts or not traits.formats:
        return wanted
    if layouts and wanted.depth > max(layout.depth for layout in layouts):
        raise _too_deep(traits, wanted.depth, name)
    names = ", ".join(layout.name for layout in layouts)
    raise ArgumentError(f"{name}: {traits.name} can't write {wanted.name}; it takes {names}")


def default_layout(traits: EncoderTraits, source: PixelLayout, lossless: bool, name: str) -> PixelLayout:
    """A decoded source keeps its format if it can. An array's `source` has no name, and gets what plays everywhere."""
    layouts = _layouts(traits)
    if not layouts:
        raise ArgumentError(
            f"{name}: {traits.name} takes only frames on its own device; use a software encoder or NVENC"
        )
    if source in layouts or (source.name and not traits.formats and traits.codec != "wrapped_avframe"):
        return source
    if source.family != "gray":  # Depth is not worth the colour.
        layouts = [layout for layout in layouts if layout.family != "gray"] or layouts
    most = max(10, *(layout.depth for layout in layouts)) if source.name else 10
    depth = source.depth if lossless else min(source.depth, most)
    layouts = [layout for layout in layouts if layout.depth >= min(depth, 16)]
    if not layouts:
        raise _too_deep(traits, depth, name)
    if traits.codec == "gif":
        return layout_of("pal8")
    is_grey = source.family == "gray"
    chroma = source.chroma_shift if lossless or (source.name and not is_grey) else (1, 1)
    family = source.family if lossless or (source.name and is_grey) else "yuv"

    def needed(layout: PixelLayout) -> int:
        # Two more bits are enough for RGB to survive the trip through YUV.
        return depth + 2 if lossless and layout.family == "yuv" and family != "yuv" else depth

    def cost(layout: PixelLayout) -> tuple[int, ...]:
        return (
            not layout.direct,
            layout.family == "gray" and family != "gray",
            layout.alpha != source.alpha if source.alpha else 0,
            layout.family != family,
            layout.family == "yuv" and family != "yuv",
            sum(abs(have - want) for have, want in zip(layout.chroma_shift, chroma, strict=True)),
            layout.depth < needed(layout),
            layout.depth,
            layout.alpha,
        )

    best = min(layouts, key=cost)
    if traits.lossy and best.depth < needed(best):
        raise ArgumentError(
            f"{name}: {traits.name} can't keep {family} values exactly, as it holds only {best.depth}-bit YUV. Use "
            f"codec='ffv1', or pass pixel_format={best.name!r} to be lossless but for that conversion"
        )
    return best


def check_size(traits: EncoderTraits, layout: PixelLayout, size: tuple[int, int], name: str) -> None:
    height, width = size
    if traits.name == "libsvtav1" and min(size) < 64:
        raise ArgumentError(f"{name}: libsvtav1 needs at least 64x64 pixels, not {height}x{width}; try 'libaom-av1'")
    if traits.name == "libopenh264" and (min(size) < 16 or -(height // -16) * -(width // -16) > 36864):
        raise ArgumentError(
            f"{name}: libopenh264 takes from 16x16 to the area of 2304x4096 pixels, not {height}x{width}; try 'vp9'"
        )
    # Before libavcodec 61, its packets can be too small for whole blocks, and it writes past them.
    if traits.name == "rpza" and min(size) < 4 and LIBRARY_VERSION >> 8 < 61:
        raise ArgumentError(f"{name}: this FFmpeg's rpza needs at least 4x4 pixels, not {height}x{width}; try 'qtrle'")
    odd = any(length % (1 << shift) for length, shift in zip(size, layout.chroma_shift, strict=True))
    if odd and (traits.codec in _NEED_EVEN_SIZE or traits.name == "libsvtav1" or is_nvenc(traits)):
        full = ", or pass pixel_format='yuv444p', which few browsers play" if "yuv444p" in traits.formats else ""
        raise ArgumentError(
            f"{name}: {traits.name} needs an even height and width for {layout.name}, and the frames are "
            f"{height}x{width}. Crop them to {height & ~1}x{width & ~1},{'' if full else ' or'} pad them with "
            f"filter='pad=ceil(iw/2)*2:ceil(ih/2)*2'{full}"
        )
