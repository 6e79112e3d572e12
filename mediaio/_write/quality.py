"""Each video encoder's own options for `crf`, and those that it has unless the caller says otherwise."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._runtime import machine
from mediaio_ext.core.descriptions import EncoderTraits

LAMBDA = 118  # FF_QP2LAMBDA: one step of a quantiser in `global_quality`
_QUANTISED = {"mpeg4", "libxvid", "mpeg1video", "mpeg2video", "mjpeg", "flv", "h263", "h263p", "msmpeg4", "wmv2"}
_WORST = {"libvpx": 63, "libvpx-vp9": 63, "libaom-av1": 63, "libsvtav1": 63, "librav1e": 63}
_LOSSLESS = {
    "libx264": {"qp": "0"},  # Its crf 0 is lossless only at 8 bits.
    "libx264rgb": {"qp": "0"},
    "libx265": {"x265-params": "lossless=1"},
    "libvpx-vp9": {"lossless": "1"},
    "libaom-av1": {"crf": "0", "b": "0", "aom-params": "lossless=1"},
    "h264_nvenc": {"tune": "lossless"},
    "hevc_nvenc": {"tune": "lossless"},
    "libwebp": {"lossless": "1"},
    "libwebp_anim": {"lossless": "1"},
}
_SPEED = {"libvpx-vp9": {"row-mt": "1"}, "libaom-av1": {"row-mt": "1", "cpu-used": "6"}}
_RATE_CONTROL = {"b", "crf", "cq", "qp", "rc", "global_quality", "lossless"}
_BOUNDS = {"qmin", "qmax", "maxrate"}
_QUALITY = {"crf", "cq", "qp", "global_quality"}
# Lossy codecs whose size is set by their profile or their format.
_NO_BIT_RATE = {"prores", "dvvideo", "cfhd", "gif", "cljr", "webp", "jpegls"}


def idle_setting(traits: EncoderTraits, crf: float | None, bit_rate: object, options: Mapping[str, str]) -> str | None:
    """Says why `crf` or `bit_rate` can have no effect, if that is so."""
    if bit_rate is not None and traits.codec in _NO_BIT_RATE:
        return f"bit_rate has no effect, as {traits.name} has no rate control"
    # x264 and x265 prefer a quality to a rate. Other encoders take the two together.
    preferred = {"crf", "qp"} if traits.name.startswith("libx26") else set()
    for argument, value, rivals in (("bit_rate", bit_rate, preferred | {"b"}), ("crf", crf, _QUALITY)):
        if value is not None and (found := sorted(rivals & options.keys())):
            return f"{argument} has no effect, as the option {found[0]!r} overrules it"
    return None


def check_crf(crf: object) -> None:
    if crf is not None and (isinstance(crf, bool) or not isinstance(crf, numbers.Real)):
        raise ArgumentTypeError(f"crf must be a number, not {crf!r}")


def is_lossless(traits: EncoderTraits, crf: float | None, options: Mapping[str, str]) -> bool:
    return (
        (not traits.lossy and traits.codec != "wrapped_avframe")  # Y4M is for tools that expect yuv420p.
        or (crf == 0 and traits.name in _LOSSLESS)
        or options.get("lossless") == "1"
        or "lossless" in options.get("tune", "") + options.get("preset", "")
        or "lossless=1" in options.get("x265-params", "")
        or (traits.name.startswith("libx264") and "0" in (options.get("qp"), options.get("crf")))
    )


def crf_options(traits: EncoderTraits, crf: float, name: str) -> dict[str, str]:
    encoder, worst = traits.name, _WORST.get(traits.name, traits.largest_cq or 51)
    if not 0 <= crf <= worst:
        raise ArgumentError(f"{name}: for {encoder}, crf goes from 0 (best) to {worst} (smallest), not {crf!r}")
    if crf == 0 and encoder in _LOSSLESS:
        return _LOSSLESS[encoder]
    if crf == 0 and traits.lossy:
        raise ArgumentError(f"{name}: crf=0 means lossless, which {encoder} can't be; use crf=1, or codec='ffv1'")
    whole = max(1, round(crf))
    if encoder in ("libx264", "libx264rgb", "libx265"):
        return {"crf": str(float(crf))}
    if encoder in ("libvpx-vp9", "libaom-av1", "libsvtav1"):
        return {"crf": str(whole), "b": "0"}
    if encoder == "libvpx":  # VP8 has only constrained quality, so the bit rate is a ceiling.
        return {"crf": str(whole), "qmin": "0", "b": "100M"}
    if encoder == "libopenh264":  # FFmpeg can only bound its quantiser.
        return {"qmin": str(whole), "qmax": str(whole)}
    if encoder == "librav1e":
        return {"qp": str(4 * whole)}
    if encoder.endswith("_nvenc"):
        return {"rc": "vbr", "cq": str(float(crf)), "b": "0"}
    if encoder in _QUANTISED:  # As in H.264, six steps double the quantiser.
        quantiser = min(31.0, max(1.0, 2 ** ((crf - 12) / 6)))
        return {"flags": "+qscale", "global_quality": str(round(quantiser * LAMBDA)), "qmin": "1"}
    if encoder.startswith("libwebp"):
        return {"quality": str(100 * (1 - crf / worst))}
    if encoder == "libtheora":
        return {"flags": "+qscale", "global_quality": str(round(10 * (1 - crf / worst) * LAMBDA))}
    if crf == 0:
        return {}
    why = "is lossless" if not traits.lossy else "has no setting that crf can stand for"
    raise ArgumentError(f"{name}: {encoder} {why}; leave crf out")


def default_options(traits: EncoderTraits, chosen: Mapping[str, str]) -> dict[str, str]:
    cores = machine.cores()
    # Encoders count the cores themselves, but know nothing of a container's quota.
    options = {"threads": "auto" if cores == os.cpu_count() else str(cores), **_SPEED.get(traits.name, {})}
    if traits.name == "libx265":
        options["x265-params"] = "log-level=none"  # It prints by itself, as SVT-AV1 does.
    if traits.name == "libopenh264":
        options["coder"] = "cabac"  # Frames are smaller, so that at the default quality it refuses not even noise.
    if traits.name == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "0")
    # These default to a fixed bit rate, which ruins all but the smallest pictures.
    # NVENC keeps a target quality within bounds; the others' is itself set through them, or ignores them.
    replacing = _RATE_CONTROL if traits.name.endswith("_nvenc") else _RATE_CONTROL | _BOUNDS
    if not replacing & chosen.keys() and "lossless" not in chosen.get("tune", "") + chosen.get("preset", ""):
        if traits.name in _QUANTISED or traits.name in ("libvpx", "libtheora"):
            options |= crf_options(traits, 18, "")
        elif traits.name == "libopenh264" or traits.name.endswith("_nvenc"):
            options |= crf_options(traits, 32 if traits.codec == "av1" else 23, "")
    return options


def timing_options(traits: EncoderTraits, ticks_per_frame: int, steady: bool) -> dict[str, str]:
    """For the encoders that would take a fine time base for the frame rate."""
    if steady and traits.name.startswith("libx264"):
        return {"x264-params": "force-cfr=1"}
    if traits.name.startswith(("libvpx", "libaom")) and "ticks_per_frame" in traits.options:
        return {"ticks_per_frame": str(ticks_per_frame)}
    return {}


def keyframe_options(traits: EncoderTraits, frames: int) -> dict[str, str]:
    """For a caller that forces a keyframe about every so many frames: each is an IDR picture, and there is no other."""
    # SVT-AV1 may ignore a forced one. For the others, the GOP's size is only to stay out of the way.
    size = str(min(frames if traits.name == "libsvtav1" else 10 * frames, 1 << 24))
    options = {"g": size, "forced-idr": "1", "no-scenecut": "1"}
    if traits.name == "libx265":
        options["x265-params"] = "scenecut=0"
    elif traits.name.startswith(("libvpx", "libaom")):
        options["keyint_min"] = size
    else:
        options["sc_threshold"] = "0" if traits.name.startswith("libx264") else "1000000000"
    return {key: value for key, value in options.items() if key in traits.options}


def merge(*layers: Mapping[str, str]) -> dict[str, str]:
    """Later layers win. Lists of flags and of a library's own parameters are joined."""
    merged: dict[str, str] = {}
    for layer in layers:
        for key, value in layer.items():
            joint = ":" if key.endswith("-params") else "" if value.startswith(("+", "-")) else "+"
            joined = key in merged and (key == "flags" or key.endswith("-params"))
            merged[key] = f"{merged[key]}{joint}{value}" if joined else value
    return merged
