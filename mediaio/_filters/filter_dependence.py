"""Which filters can be given any frame of a video, in any order."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mediaio._filters.graph_description import Use, uses


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CHANGE_COUNT = _names("""
    concat decimate dejudder detelecine doubleweave fps framerate framestep freezeframes fsync interlace
    interleave loop minterpolate mpdecimate palettegen pullup repeatfields reverse segment select separatefields setpts
    shuffleframes telecine thumbnail tile tinterlace tpad trim untile weave zoompan
""")
_LOOK_AT_OTHERS = _names("""
    amplify atadenoise backgroundkey bwdif dedot deflicker deshake estdif fieldhint fieldmatch hqdn3d kerndeint lagfun
    mcdeint mestimate nnedi phase photosensitivity random scroll sendcmd tblend thistogram tlut2 tmedian tmidequalizer
    tmix vidstabdetect vidstabtransform w3fdif yadif
""")
# These keep nothing from one frame to the next, so one graph can serve them all.
_STATELESS = _names("""
    alphaextract avgblur boxblur chromakey colorbalance colorchannelmixer colorkey colorlevels colorspace convolution
    copy crop curves dilation drawbox drawgrid drawtext edgedetect eq erosion extractplanes format gblur hflip hstack
    hue lut lut1d lut3d lutrgb lutyuv median negate null pad rotate scale setdar setparams setrange setsar sobel split
    tonemap transpose unsharp vflip vstack zscale
""")
# These do the same to a frame whatever its size.
_IGNORE_SIZE = _names("""
    copy format fps framestep hflip loop null reverse select setpts settb shuffleframes tpad trim vflip
""")
_READ_FILES = _names("ass lut1d lut3d movie subtitles")
_TEXT_OPTIONS = _names("file filename font fontfile psfile text textfile")
_COUNTER = re.compile(r"\b(?:n|N|in|on|frame_num|pos|STARTPTS|STARTT)\b(?!\s*\()|\b(?:randomi?|prev_\w+|PREV_\w+)\b")
_EXPANSION = re.compile(r"%\{[^}]*\}")
# An expression that reads its own last result, or a stored value.
_MEMORY = re.compile(r"\b(?:ld|x|y)\b")


def _expressions(use: Use) -> Iterator[str]:
    options = dict(use.options)
    if use.name not in _READ_FILES:
        # "in" and "on" count frames only in these two. Elsewhere they are plain words.
        words = r"\b(?:in|on)\b" if use.name not in ("perspective", "zoompan") else r"(?!)"
        yield from (re.sub(words, "", value) for key, value in use.options if key not in _TEXT_OPTIONS)
    if use.name == "drawtext" and options.get("expansion", "normal") == "normal":
        yield from _EXPANSION.findall(options.get("text", ""))


def _counts_frames(use: Use) -> bool:
    options = dict(use.options)
    if use.name == "fade":
        by_position = [value for key, value in use.options if key is None]
        start = options.get("s") or options.get("start_frame") or "".join(by_position[1:2])
        return not options.keys() & {"d", "duration"} or start not in ("", "0")
    if use.name == "noise":
        return any("t" in value.split("+") or "a" in value.split("+") for value in options.values())
    return "timecode" in options or any(map(_COUNTER.search, _expressions(use)))


def objection(description: str) -> str | None:
    """Why a graph's frames are known to depend on more than one input frame and its time."""
    for use in uses(description):
        if use.name in _CHANGE_COUNT:
            return f"{use.name} changes the number of frames, their order or their times"
        if use.name in _LOOK_AT_OTHERS:
            return f"{use.name} looks at other frames"
        if _counts_frames(use):
            return f"{use.name} counts frames or draws random numbers here (go by the time, t, instead)"
    return None


def is_stateless(description: str) -> bool:
    return all(use.name in _STATELESS and not any(map(_MEMORY.search, _expressions(use))) for use in uses(description))


def ignores_size(description: str) -> bool:
    return all(use.name in _IGNORE_SIZE for use in uses(description))
