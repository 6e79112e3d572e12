"""Everyday files, on which the libraries that mediaio stands in for are right, and so can be its oracles."""

import functools
from pathlib import Path

import numpy as np

from tests.audio.cases import scratch
from tests.media import makers

_TONE = "-f lavfi -i aevalsrc=0.4*sin(2*PI*(300+200*t)*t)|0.3*sin(2*PI*(500+90*t)*t):s={}:d=1.6"
_X264 = "-c:v libx264 -preset veryfast -g 12 -sc_threshold 0 -crf 18 -pix_fmt yuv420p"
_BT709 = "-colorspace bt709 -color_primaries bt709 -color_trc bt709"
SIZE = 96, 128


def _picture(rate, width=SIZE[1]):
    """Smooth, so that chroma filters matter little; but every frame is far from its neighbours."""
    planes = "lum='128+70*sin(X/19+N*1.1)':cb='128+25*sin(Y/31+N)':cr='128+25*cos(X/37+N/2)'"
    return f"-f lavfi -i nullsrc=s={width}x{SIZE[0]}:r={rate}:d=1.6,format=yuv420p,geq={planes}"


VIDEOS = {
    "h264.mp4": f"{_picture(25)} {_TONE.format(44100)} {_X264} -c:a aac",
    "ntsc.mp4": f"{_picture('30000/1001')} {_X264} {_BT709} -vf setsar=4/3",
    "late.mp4": f"{_picture(24)} {_X264} -output_ts_offset 2.5",
    "h264.mkv": f"{_picture(30)} {_TONE.format(48000)} {_X264} -c:a flac",
    "h264.ts": f"{_picture(25)} {_TONE.format(48000)} {_X264} -g 1 -c:a mp2",
    "vp9.webm": f"{_picture(24)} {_TONE.format(48000)} -c:v libvpx-vp9 -deadline realtime -g 12 -crf 20 -c:a libopus",
    "hevc10.mp4": f"{_picture(25)} {makers.x265('open-gop=0', 'yuv420p10le')}",
    "vp8.webm": f"{_picture(30)} -c:v libvpx -deadline realtime -g 12 -b:v 1M",
    "av1.mp4": f"{_picture(30)} -c:v libaom-av1 -cpu-used 8 -usage realtime -g 2",
    "fragments.mp4": f"{_picture(30)} {_X264} -movflags frag_keyframe+empty_moov",
    "mpeg4.avi": f"{_picture(25)} -c:v mpeg4 -q:v 2",
    # Every stream is flagged as the default, and the second of each type has the higher bit rate.
    "two.mov": f"{_picture(25, 64)} {_picture(25)} {_TONE.format(8000)} {_TONE.format(16000)} -map 0 -map 1 -map 2 "
    f"-map 3 {_X264} -c:a pcm_s16le -disposition:v default -disposition:a default",
}
SOUNDS = {
    "s16.wav": _TONE.format(16000),
    "mono.flac": f"{_TONE.format(22050)} -ac 1",
    "lame.mp3": _TONE.format(44100),
    "vorbis.ogg": f"{_TONE.format(44100)} -c:a libvorbis",
    "aac.m4a": _TONE.format(48000),
}
TURNED = {f"turned_{degrees}.mp4": degrees for degrees in (90, 180, 270)}


@functools.cache
def path_of(name):
    path = scratch(f"ordinary_{name}")
    if name in TURNED:
        data = bytearray(Path(path_of("h264.mp4")).read_bytes())
        cos, sin = (round(f(np.radians(TURNED[name]))) << 16 for f in (np.cos, np.sin))
        matrix = data.rindex(b"tkhd", 0, data.rindex(b"vide")) + 44
        data[matrix : matrix + 20] = np.array([cos, -sin, 0, sin, cos], ">i4").tobytes()
        path.write_bytes(data)
    else:
        makers.ffmpeg(*(VIDEOS | SOUNDS)[name].split(), "-threads", "1", str(path))
    return str(path)


def assert_pixels_close(ours, theirs, most=8, mean=2.5):
    """In levels of 255. swscale's fast path is a level too dark, and takes the nearest chroma sample."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.size:
        gaps = np.abs(ours.astype(np.float32) - theirs) * (1 if ours.dtype == np.uint8 else 255)
        assert gaps.max() <= most and gaps.mean() <= mean, (gaps.max(), gaps.mean())
