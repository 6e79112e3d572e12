"""Chooses the channel layout that an audio encoder is opened with, so that each channel keeps its place."""

from __future__ import annotations

from typing import NamedTuple

from mediaio._errors import ArgumentError
from mediaio_ext.convert.frame import default_layout, speakers_of
from mediaio_ext.core.descriptions import EncoderTraits

# Vorbis and Opus have one layout for each number of channels, and their encoders list none.
_VORBIS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
# AAC can spell out others, and even the side speakers of 5.1, but few players read that.
_AAC = ("mono", "stereo", "3.0", "4.0", "quad", "5.0", "5.1", "7.1")
# These keep only the bass of the LFE channel.
_BASS_ONLY = ("aac", "ac3", "eac3", "dts", "opus", "vorbis")
# Without a channel mask, FFmpeg's WavPack encoder writes more channels than this into a file that nothing reads.
_MOST_UNMASKED, _MASK_BITS = 8, 18
# Its encoder takes more than its decoder.
_MOST_IN_TTA = 16


class Placement(NamedTuple):
    """The encoder's layout, and how the source's channels get into it."""

    layout: str
    in_order: bool
    """Each channel keeps its number, whatever speaker that now stands for. Otherwise they are mixed by speaker."""
    moves_speakers: bool


def place(layout: str, channels: int, traits: EncoderTraits, name: str) -> Placement:
    """For a source in this layout, which may be one without speakers, such as "3C"."""
    placed, cuts_lfe = bool(speakers_of(layout)), traits.codec in _BASS_ONLY
    if not placed:  # FFmpeg's default for three is 2.1.
        layout = "3.0" if channels == 3 and cuts_lfe else default_layout(channels)
    if traits.codec == "wavpack" and not placed and _MOST_UNMASKED < channels <= _MASK_BITS:
        layout = hex((1 << channels) - 1)
    speakers, options = _speakers(layout), _options(layout, channels, traits, name)
    if not options or not speakers:
        return Placement(options[0] if options else layout, True, False)

    def loses_treble(option: str) -> bool:
        return cuts_lfe and any(new == "LFE" != old for old, new in zip(speakers, _speakers(option), strict=True))

    def fit(option: str) -> tuple[bool, int, bool]:
        same = sum(old == new for old, new in zip(speakers, _speakers(option), strict=True))
        return not loses_treble(option), same, option == layout and bool(traits.layouts)

    best = max(options, key=fit)
    moves = placed and channels > 2 and _speakers(best) != speakers
    if loses_treble(best) and traits.name == "libopus":
        return Placement(layout, True, moves)  # It can also hold channels that have no speakers.
    return Placement(best, not loses_treble(best), moves)


def _speakers(layout: str) -> list[str]:
    """A lone pair of surround speakers is the same, whether it is said to be at the side or at the back."""
    speakers = speakers_of(layout)
    return speakers if "BL" in speakers else [{"SL": "BL", "SR": "BR"}.get(one, one) for one in speakers]


def _options(layout: str, channels: int, traits: EncoderTraits, name: str) -> list[str]:
    """The encoder's layouts of so many channels. Empty if it takes any."""
    listed = [option for option, count in traits.layouts if count == channels]
    if traits.layouts and not listed:
        counts = ", ".join(map(str, sorted({count for _, count in traits.layouts})))
        raise ArgumentError(
            f"{name}: {traits.name} can't write {channels} channels, only {counts}; mix them, or use WAV"
        )
    if traits.codec == "tta" and channels > _MOST_IN_TTA:
        raise ArgumentError(f"{name}: TTA with more than {_MOST_IN_TTA} channels can't be read; mix them, or use WAV")
    if listed:
        return listed
    if traits.codec in ("opus", "vorbis"):
        return list(_VORBIS[channels - 1 : channels])
    if traits.codec == "aac":
        usual = [option for option in _AAC if len(speakers_of(option)) == channels]
        return usual if channels <= 2 else [*usual, layout]
    return []


def layout_options(layout: str, channels: int, traits: EncoderTraits) -> dict[str, str]:
    """Opus's channel mapping family (RFC 7845, section 5.1.1)."""
    if traits.name != "libopus":
        return {}
    if layout not in _VORBIS:
        return {"mapping_family": "255"}
    # Left to choose, FFmpeg's encoder swaps channels of these two.
    return {"mapping_family": "1"} if channels in (5, 7) else {}
