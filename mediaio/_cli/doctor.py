"""Show what this installation can do, what it lacks, and how to get that."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import io
import platform
import subprocess
import textwrap
from collections.abc import Iterable

import numpy as np

from mediaio import cuda, ffmpeg_utils
from mediaio._arrays.device import HOST
from mediaio._decode.backends.hwaccel_backend import HwaccelBackend
from mediaio._decode.decode_options import HWACCELS
from mediaio._errors import HardwareError
from mediaio._read.video_reader import VideoReader
from mediaio._runtime import machine
from mediaio._write.encoders import all_encoders, software_encoders
from mediaio._write.write_functions import write_video

# Each codec's usual decoders, and what FFmpeg must be configured with to have an encoder.
_CODECS = {
    "h264": ("h264", "libx264"),
    "hevc": ("hevc", "libx265"),
    "vp9": ("vp9", "libvpx"),
    "av1": ("libdav1d libaom-av1", "libsvtav1"),
    "prores": ("prores", "encoder=prores_ks"),
    "ffv1": ("ffv1", "encoder=ffv1"),
    "gif": ("gif", "encoder=gif"),
    "png": ("png", "zlib"),
    "mjpeg": ("mjpeg", "encoder=mjpeg"),
    "aac": ("aac", "encoder=aac"),
    "opus": ("opus", "libopus"),
    "mp3": ("mp3float mp3", "libmp3lame"),
    "flac": ("flac", "encoder=flac"),
}
_ACCELERATED = ("h264", "hevc", "vp9", "av1")
_WHOLE_FFMPEG = "build mediaio against Debian's or Ubuntu's FFmpeg (libavcodec-dev), or one configured with --enable-{}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def version() -> str:
    from importlib import metadata

    try:
        return metadata.version("mediaio")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def run(options: argparse.Namespace) -> int:
    release = importlib.import_module("mediaio_ext.core.libraries").release()
    libraries = (f"{name} {'.'.join(map(str, number))}" for name, number in ffmpeg_utils.get_versions().items())
    print(f"mediaio {version()}, Python {platform.python_version()}, NumPy {np.__version__}, {machine.cores()} cores")
    print(f"FFmpeg {release}")
    _list(libraries)
    missing = [*_codecs(), *_gpus()]
    _hwaccels()
    if importlib.util.find_spec("fsspec") is None:
        missing.append("s3://, gs:// and similar URLs: run `pip install fsspec`, and its driver, such as s3fs")
    print("\nMissing" if missing else "\nNothing is missing.")
    for line in missing:
        print(f"  {line}")
    return 0


def _list(items: Iterable[str], title: str = "") -> None:
    print(textwrap.fill(title + ", ".join(items), 100, initial_indent="  ", subsequent_indent="    "))


def _codecs() -> list[str]:
    known, missing = ffmpeg_utils.get_video_decoders() | ffmpeg_utils.get_audio_decoders(), []
    print(f"\n{'Codec':10}{'Decoder':12}Encoders")
    for codec, (decoders, switch) in _CODECS.items():
        decoder = next((name for name in decoders.split() if name in known), None)
        encoders = [traits.name for traits in software_encoders(codec) if not traits.experimental]
        print(f"  {codec:8}{decoder or 'none':12}{', '.join(encoders) or 'none'}")
        if decoder is None:
            needed = "libdav1d" if codec == "av1" else f"decoder={codec}"
            missing.append(f"Decoding {codec}: {_WHOLE_FFMPEG.format(needed)}")
        if not encoders:
            missing.append(f"Encoding {codec}: {_WHOLE_FFMPEG.format(switch)}")
    return missing


def _hwaccels() -> None:
    """A device may open and yet decode nothing, as a software Vulkan driver does. So each is given a picture."""
    print("\nFFmpeg's hwaccels, for decoder=")
    for kind in HWACCELS:
        try:
            HwaccelBackend(kind, HOST)
        except HardwareError as error:
            _list([str(error)], f"{kind} can't be used: ")
        else:
            codecs = [codec for codec in _ACCELERATED if software_encoders(codec) and _decodes(kind, codec)]
            _list(codecs or ["none of " + ", ".join(_ACCELERATED)], f"{kind} decodes: ")


def _decodes(kind: str, codec: str) -> bool:
    clip = io.BytesIO()
    write_video(clip, np.zeros((1, 256, 256, 3), np.uint8), 25, container="matroska", codec=codec)
    with VideoReader(clip.getvalue(), decoder=kind) as video:
        video.frames([0])
        return video.decoder.hardware


def _extra() -> str | None:
    """The extra that suits every GPU here. nvidia-smi shows "CUDA 13" also on cards that NVRTC 13 can't compile for."""
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
        gpus = [(float(capability), int(driver.split(".")[0])) for capability, driver in (x.split(",") for x in lines)]
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    if not gpus:
        return None
    return "cuda13" if all(capability >= 7.5 and driver >= 580 for capability, driver in gpus) else "cuda12"


def _gpus() -> list[str]:
    print("\nGPU")
    if extra := _extra():
        print(f"  the extra for this machine is {extra}")
    try:
        found = [cuda.capabilities(0)]
        import cupy

        found += map(cuda.capabilities, range(1, cupy.cuda.runtime.getDeviceCount()))
    except HardwareError as error:
        print("  none can be used")
        return [f"The GPU: {error}"]
    missing = []
    for number, gpu in enumerate(found):
        print(f"  cuda:{number} is {gpu.name}, with {gpu.engines} NVDEC engines")
        depths: dict[str, list[str]] = {}
        for limits in gpu.decoders:
            depths.setdefault(f"{limits.codec} {limits.chroma}", []).append(str(limits.bit_depth))
        _list([f"{kind} ({'/'.join(bits)}-bit)" for kind, bits in depths.items()] or ["nothing"], "decodes: ")
        _list([limits.codec for limits in gpu.encoders] or ["nothing"], "encodes: ")
        if not gpu.encoders:
            missing.append(f"NVENC: {gpu.no_encoders_reason}. Video is encoded in software instead")
        for encoder in (f"{limits.codec}_nvenc" for limits in gpu.encoders):
            if encoder not in all_encoders():
                missing.append(f"{encoder}: use FFmpeg 6.0 or later, configured with --enable-nvenc")
    return list(dict.fromkeys(missing))
