"""Runs the CUDA kernels on odd sizes and compares them with the CPU's. It is meant to run under compute-sanitizer.

CuPy's pool is turned off, and outputs have no margin: the sanitizer sees only accesses outside a whole allocation.
"""

import argparse
import io
import itertools
import random

import numpy as np

import mediaio
from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, normalise
from tests.convert.raw_pictures import ORIENTATIONS, convert, distance, make_sink, noise
from tests.helpers import host
from tests.survive import corpus

SIZES = ((1, 1), (1, 37), (33, 1), (2, 2), (7, 9), (31, 33), (65, 127), (161, 213))
FORMATS = ("yuv420p", "yuv422p10le", "yuv444p", "yuv411p", "yuva420p", "nv12", "p010le", "gray", "rgb24", "rgba")
_SURFACES = ("nv12", "p010le", "yuv444p")  # these are on the device already, as from NVDEC
_DEEP = ("yuv422p10le", "p010le")
_STORED = ("yuv420p", "yuv422p10le", "yuv444p", "nv12", "p010le", "gray", "rgb24", "rgba")
_PQ, _HLG = 16, 18
_JITTER = T.ColorJitter(0.4, 0.4, 0.4, 0.2)


def _chain(rng, height, width):
    side, size = min(height, width), (rng.randint(1, 70), rng.randint(1, 70))
    corner = rng.randrange(side)
    return rng.choice((
        [],
        [T.Crop(corner, corner, side - corner, side - corner), T.HorizontalFlip()],
        [T.Resize(size, rng.choice(("bilinear", "bicubic", "nearest")))],
        [T.Letterbox(size)],
    ))  # fmt: skip


def _one_level(dtype):
    return {"uint8": 1, "uint16": 257}.get(dtype, 1 / 255) * 1.01


def _converted(xp, picture, chain, orientation, output):
    """By the CPU's kernel, and by that of `xp`."""
    size = picture.height, picture.width
    expected = convert("native", picture, chain, orientation=orientation, **output)
    conversion = Conversion(size, orientation, normalise(chain), ArrayFormat(**output), np.random.default_rng(0))
    sink = make_sink("native" if xp is np else "cuda", conversion, *size)
    out, planes = xp.empty(conversion.shape, conversion.dtype), xp.asarray(picture.data)
    if xp is np:
        sink.convert(picture.raw(), out.ctypes.data)
    else:
        xp.cuda.Device().synchronize()
        raw = picture.raw(planes.data.ptr, on_device=True) if picture.pixel_format in _SURFACES else picture.raw()
        sink.convert(raw, out.data.ptr)
    return expected, host(out)


def check_conversion(xp, rng, size, pixel_format):
    picture, chain, orientation = noise(pixel_format, *size), _chain(rng, *size), rng.choice(ORIENTATIONS)
    output = {
        "format": rng.choice(("rgb", "bgr", "rgba", "gray", "yuv")),
        "dtype": rng.choice(("uint8", "uint16", "float16", "float32")),
        "layout": rng.choice(("NHWC", "NCHW")),
    }
    if output["format"] != "yuv" and rng.random() < 0.5:
        chain.insert(rng.choice((0, len(chain) * (T.Letterbox not in map(type, chain)))), _JITTER)
    found = distance(*_converted(xp, picture, chain, orientation, output))
    assert found.max() <= _one_level(output["dtype"]), (size, pixel_format, chain, output)


def check_tones(xp, rng, size, pixel_format):
    picture = noise(pixel_format, *size, matrix=9, transfer=rng.choice((_PQ, _HLG)), primaries=9)
    chain, output = _chain(rng, *size), {"dtype": "float32", "tone_map": True}
    frames = _converted(xp, picture, chain, rng.choice(ORIENTATIONS), output)
    # Near black the display's gamma magnifies any rounding, so linear light is compared.
    assert distance(*(frame.clip(0) ** 2.4 for frame in frames)).max() <= 1 / 255, (size, pixel_format, chain)


def check_packing(xp, rng, size, pixel_format):
    format, channels = rng.choice((("rgb", 3), ("bgr", 3), ("rgba", 4), ("gray", 1)))
    dtype, peak = rng.choice((("uint8", 255), ("uint16", 65535), ("float32", 1)))
    if pixel_format in ("yuv420p", "yuv422p10le", "nv12", "p010le"):
        size = tuple(side + side % 2 for side in size)
    frames = (np.random.default_rng(0).random((1, *size, channels)) * peak).astype(dtype)
    written = []
    for array in (frames, xp.asarray(frames)):
        mediaio.write_video(out := io.BytesIO(), array[:, ::-1], 1, container="rawvideo", codec="rawvideo",
                            format=format, pixel_format=pixel_format)  # fmt: skip
        written.append(np.frombuffer(out.getvalue(), "<u2" if pixel_format.endswith("le") else "u1"))
    assert distance(*written).max() <= (64 if pixel_format == "p010le" else 1), (size, pixel_format, format, dtype)


def check_decoding(device, path):
    """The kernel on NVDEC's own surfaces."""
    for chain in ([], [T.Resize((37, 51))]):
        with mediaio.VideoReader(path, transforms=chain, device=device) as video:
            frames = host(video[[0, 3]])
        with mediaio.VideoReader(path, transforms=chain) as video:
            assert distance(frames, video[[0, 3]]).max() <= 1, path


def check_planes(device, path):
    """The kernel that copies NVDEC's surfaces, and the upload of a software decoder's planes."""
    with mediaio.VideoReader(path) as video:
        expected = video.planes([0, 3])
    for decoder in ("auto", "software"):
        with mediaio.VideoReader(path, device=device, decoder=decoder) as video:
            for plane, wanted in zip(video.planes([0, 3]), expected, strict=True):
                np.testing.assert_array_equal(host(plane), wanted)


def check_pictures(device, path):
    """Neighbours of one size share an upload and a launch, of up to 16."""
    for chain in ([], [T.Resize((7, 9)), _JITTER]):
        options = {"transforms": chain, "seed": 0, "stack": True}
        pictures = host(mediaio.read_images([path] * 19, device=device, **options))
        assert distance(pictures, mediaio.read_images([path] * 19, **options)).max() <= 1, path


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.survive.kernels", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device, xp, rng = parser.parse_args().device, np, random.Random(0)
    if device == "cuda":
        import cupy as xp

        xp.cuda.set_allocator(None)
    for check, formats in ((check_conversion, FORMATS * 2), (check_tones, _DEEP), (check_packing, _STORED)):
        for size, pixel_format in itertools.product(SIZES, formats):
            check(xp, rng, size, pixel_format)
        print(f"{check.__name__}: {len(SIZES) * len(formats)} cases", flush=True)
    for path in corpus.videos(("odd_size", "cropped_corner", "bt2020_10bit")):
        check_decoding(device, path)
        check_planes(device, path)
    print("check_decoding, check_planes: 6 cases each")
    for path in (pictures := [path for path in corpus.pictures() if path.stem in ("plain", "turned")]):
        check_pictures(device, path)
    print(f"check_pictures: {2 * len(pictures)} cases")


if __name__ == "__main__":
    main()
