"""read_image, and pictures in VideoReader, against Pillow."""

import io
import pickle
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import mediaio
from mediaio import transforms as T
from tests.helpers import Pipe, host
from tests.media.makers import ffmpeg
from tests.pictures.support import FORMATS, LOSSY, assert_like, by_pillow, encoded, scene

KINDS = [
    *(("JPEG", "RGB", {"subsampling": chroma, "progressive": scans}) for chroma in range(3) for scans in (False, True)),
    ("JPEG", "L", {}), ("JPEG", "L", {"progressive": True}), ("JPEG", "CMYK", {}), ("JPEG", "RGB", {"keep_rgb": True}),
    ("JPEG", "CMYK", {"progressive": True}), ("JPEG", "RGB", {"restart_marker_blocks": 2, "optimize": True}),
    *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    ("PNG", "P", {"transparency": bytes(range(200))}), ("PNG", "P", {"bits": 4}), ("PNG", "L", {"transparency": 60}),
    *(("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)),
    ("GIF", "P", {}), ("GIF", "L", {"interlace": True}), ("GIF", "P", {"transparency": 16}),
    *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK")),
    *(("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits")),
    *(("TIFF", mode, {"compression": "jpeg", "strip_size": 2000}) for mode in ("RGB", "YCbCr", "L")),
    *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")),
    ("AVIF", "RGB", {}), ("AVIF", "RGBA", {}), ("AVIF", "L", {}), ("AVIF", "RGB", {"range": "limited"}),
    ("AVIF", "RGB", {"subsampling": "4:4:4"}), ("HEIF", "RGB", {}), ("HEIF", "RGBA", {}), ("HEIF", "L", {}),
]  # fmt: skip
DEEP = [("gray16", "gray", 1), ("rgb48", "rgb", 3), ("rgba64", "rgba", 4)]


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(("format", "mode", "options"), KINDS, ids=lambda value: str(value)[:40])
def test_every_kind_is_read_as_pillow_reads_it(format, mode, options, device):
    data = encoded(format, mode, **options)
    lossy = (format in LOSSY and not options.get("lossless")) or "strip_size" in options
    for channels in ("RGB", "RGBA"):
        found = host(mediaio.read_image(data, format=channels.lower(), device=device))
        assert_like(found, by_pillow(data, channels), lossy)


@pytest.mark.parametrize(("bits", "clear"), [(1, 0), (1, 1), (2, 1), (4, 15)])
def test_a_shallow_grey_png_keeps_its_transparent_level(bits, clear):
    levels = np.random.default_rng(0).integers(0, 1 << bits, (9, 21), np.uint8)
    rows = np.packbits(np.unpackbits(levels[..., None], -1)[..., -bits:].reshape(9, -1), -1)
    chunks = (
        b"IHDR" + struct.pack(">IIB4x", 21, 9, bits), b"tRNS" + struct.pack(">H", clear),
        b"IDAT" + zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()), b"IEND",
    )  # fmt: skip
    data = b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    wanted = np.dstack([levels * (255 // ((1 << bits) - 1))] * 3 + [255 * (levels != clear)])
    np.testing.assert_array_equal(mediaio.read_image(data, format="rgba"), wanted)
    np.testing.assert_array_equal(mediaio.read_many([data])[0].data[0], by_pillow(data))
    with pytest.raises(mediaio.DecodeError, match="truncated"):
        mediaio.read_image(data[:-20])


def test_a_still_gif_is_the_same_picture_to_a_loader():
    data = encoded("GIF", "P", transparency=16)
    assert (by_pillow(data, "RGBA")[..., 3] == 0).any()
    for frames in mediaio.read_many([encoded("PNG"), data, data])[1:]:
        np.testing.assert_array_equal(frames.data[0], by_pillow(data))
    assert mediaio.read_video(encoded("GIF", "P", duration=2000)).duration.tolist() == [2]


def test_jpeg_without_subsampling_differs_only_in_rounding():
    data = encoded("JPEG", subsampling=0)
    assert abs(mediaio.read_image(data).astype(int) - by_pillow(data)).max() <= 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(format, orientation):
    data = encoded(format, orientation=orientation)
    wanted = by_pillow(data)
    assert wanted.shape[:2] == ((61, 45) if orientation > 4 else (45, 61))
    assert_like(found := mediaio.read_image(data), wanted, format in LOSSY)
    with mediaio.VideoReader(data) as video:
        assert (video.info.height, video.info.width) == wanted.shape[:2]
        for again in (video[0], video[0], pickle.loads(pickle.dumps(video))[0]):
            np.testing.assert_array_equal(again, found)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_probe_and_transcode_agree_on_orientation(format, tmp_path):
    data = encoded(format, size=(48, 64), orientation=6)
    assert (mediaio.probe(data).video.height, mediaio.probe(data).video.rotation) == (64, 270)
    mediaio.transcode(data, tmp_path / "out.bmp")
    assert_like(by_pillow((tmp_path / "out.bmp").read_bytes()), by_pillow(data), format in LOSSY)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (32, 16)},
        {"tile": (16, 32), "compression": "zlib", "predictor": True, "byteorder": ">", "bigtiff": True},
        {"tile": (32, 32), "planarconfig": "separate"},
        {"rowsperstrip": 7, "bigtiff": True, "extratags": [(274, "H", 1, 3)]},
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_tiles_and_bigtiff_are_exact(options, dtype):
    samples = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (45, 61, 3), dtype)
    stored = samples.transpose(2, 0, 1) if "planarconfig" in options else samples
    tifffile.imwrite(file := io.BytesIO(), stored, photometric="rgb", **options)
    wanted = samples[::-1, ::-1] if "extratags" in options else samples
    np.testing.assert_array_equal(mediaio.read_image(file.getvalue(), dtype=dtype), wanted)
    with pytest.raises(mediaio.FormatError, match="truncated"):
        mediaio.read_image(file.getvalue()[:-30])


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_tiff_that_is_cut_in_its_last_lists_is_refused(mode):
    data = encoded("TIFF", mode, compression="tiff_lzw", strip_size=2000)
    for missing in (1, 2, 7, 30):
        with pytest.raises(mediaio.MediaError, match="truncated"):
            mediaio.read_image(data[:-missing])


def test_tiffs_other_samples():
    inks = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)
    Image.frombytes("CMYK", (64, 64), inks.tobytes()).save(file := io.BytesIO(), "TIFF", compression="tiff_lzw")
    np.testing.assert_array_equal(mediaio.read_image(file.getvalue()), by_pillow(file.getvalue()))
    premultiplied = np.full((4, 4, 4), [10, 20, 40, 85], np.uint8)
    tifffile.imwrite(file := io.BytesIO(), premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    assert mediaio.read_image(file.getvalue(), format="rgba")[0, 0].tolist() == [30, 60, 120, 85]
    for dtype in ("int16", "float16"):
        tifffile.imwrite(file := io.BytesIO(), np.ones((8, 8), dtype))
        with pytest.raises(mediaio.FormatError, match="signed or floating-point"):
            mediaio.read_image(file.getvalue())


@pytest.mark.parametrize(("pixels", "format", "channels"), DEEP)
@pytest.mark.parametrize("codec", ["png", "tiff"])
def test_sixteen_bits_are_exact(codec, pixels, format, channels):
    samples = np.random.default_rng(0).integers(0, 1 << 16, (9, 11, channels)).astype("<u2")
    command = f"-f rawvideo -pix_fmt {pixels}le -s 11x9 -i - -c:v {codec} -f image2pipe -"
    data = ffmpeg(*command.split(), data=samples.tobytes())[0]
    np.testing.assert_array_equal(mediaio.read_image(data, format=format, dtype="uint16"), samples)


def test_a_heic_of_tiles(monkeypatch):
    monkeypatch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 64)
    data = encoded("HEIF", "RGB", (100, 150), orientation=6)
    assert b"grid" in data
    assert_like(mediaio.read_image(data), by_pillow(data), True)
    with mediaio.VideoReader(data, transforms=[T.Resize((8, 8))]) as video:
        assert (video.info.codec, video.info.height, video[0].shape) == ("hevc", 150, (8, 8, 3))


def test_premultiplied_alpha_is_undone():
    data = encoded("AVIF", "RGBA", alpha_premultiplied=True, subsampling="4:4:4")
    assert_like(mediaio.read_image(data, format="rgba")[20:], by_pillow(data, "RGBA")[20:], True)


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_decide_whatever_the_source(format, tmp_path):
    (path := tmp_path / "picture.mp3").write_bytes(data := encoded(format))
    for source in (path, io.BytesIO(data), Pipe(data)):
        assert_like(mediaio.read_image(source), by_pillow(data), format in LOSSY)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_of_several_pictures_the_first_is_read(format):
    data = encoded(format, save_all=True, append_images=[Image.fromarray(scene(seed=3)).convert("RGB")])
    for found in (mediaio.read_image(data), mediaio.read_images([data])[0]):
        assert_like(found, by_pillow(data), format in LOSSY | {"MPO"})


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_a_stream_of_pictures_stays_a_video(format):
    assert len(mediaio.VideoReader(b"".join(encoded(format, seed=seed) for seed in range(3)))) == 3


def test_an_animated_webp_is_a_video_or_says_why_not():
    data = encoded("WEBP", save_all=True, append_images=[Image.fromarray(scene(seed=3))])
    try:
        assert len(mediaio.VideoReader(data)) == 2
    except mediaio.FormatError as error:
        assert "animated WebP" in str(error)


def test_what_follows_a_jpeg_is_ignored():
    data = encoded("JPEG")
    np.testing.assert_array_equal(mediaio.read_image(data + b"ftypisom" * 99), mediaio.read_image(data))


def test_no_jpeg_leaves_anything_in_a_decoder_for_the_next():
    limited = "-f lavfi -i testsrc2=s=64x48 -frames:v 1 -pix_fmt yuv420p -color_range tv -strict -1 -f mjpeg -"
    files = [encoded(*kind[:2], (30 + seed % 2, 40), seed, **kind[2]) for seed, kind in enumerate(KINDS[:12])]
    files.append(ffmpeg(*limited.split())[0])
    alone = [mediaio.VideoReader(data)[0] for data in files]
    for number in np.random.default_rng(0).integers(len(files), size=600):
        np.testing.assert_array_equal(mediaio.read_image(files[number]), alone[number])


@pytest.mark.parametrize(
    "options",
    [
        {"transforms": [T.Resize(20), T.CenterCrop(16)], "dtype": "float32", "layout": "NCHW"},
        {"transforms": [T.RandomResizedCrop(16)], "seed": 3},
        {"format": "gray", "filter": "hflip"},
    ],
)
def test_options_mean_what_they_do_for_a_video(options):
    data = encoded("JPEG", orientation=6)
    np.testing.assert_array_equal(mediaio.read_image(data, **options), mediaio.VideoReader(data, **options)[0])


@pytest.mark.parametrize(("format", "options"), [*((name, {}) for name in FORMATS), ("JPEG", {"progressive": True})])
def test_a_cut_file_is_refused(format, options):
    data = encoded(format, **options)
    for length in (0, 3, 20, *np.linspace(40, len(data) - 20, 12).astype(int)):
        with pytest.raises(mediaio.MediaError):
            mediaio.read_image(data[:length])


def test_a_cut_jpeg_is_marked():
    data = encoded("JPEG", progressive=True)
    cut = data[: data.rindex(b"\xff\xc4")]  # between two scans
    assert mediaio.VideoReader(cut).frames([0]).damaged.all()
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        assert mediaio.read_image(cut, on_error="repeat").shape == (45, 61, 3)


def huge(format):
    data = bytearray(encoded(format))
    if format == "PNG":
        struct.pack_into(">II", data, 16, 60000, 60000)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif format == "WEBP":
        data[12:12] = b"VP8X" + struct.pack("<II", 10, 0) + 2 * (59999).to_bytes(3, "little")
    elif format == "TIFF":
        struct.pack_into("<I", data, data.index(b"\0\1\4\0") + 8, 60000)
    else:
        ispe, sof = data.find(b"ispe") + 8, data.find(b"\xff\xc0") + 5
        fields, at = {"JPEG": (">HH", sof), "BMP": ("<II", 18), "GIF": ("<HH", 6)}.get(format, (">II", ispe))
        struct.pack_into(fields, data, at, 60000, 60000)
    return bytes(data)


@pytest.mark.parametrize("format", FORMATS)
def test_a_huge_header_is_refused(format):
    for read in (mediaio.read_image, mediaio.VideoReader, lambda data: mediaio.read_images([data])):
        with pytest.raises(mediaio.LimitError, match="60000"):
            read(huge(format))


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(("format", "options"), [*((name, {}) for name in FORMATS), ("TIFF", {"big_tiff": True})])
def test_a_spoilt_header_gives_a_picture_or_our_own_error(format, options):
    data = encoded(format, "RGB" if format in ("JPEG", "BMP") else "RGBA", orientation=6, **options)
    rng = np.random.default_rng(1)
    for _ in range(60):
        spoilt = bytearray(data)
        spoilt[rng.integers(min(len(data), 450))] = rng.choice([0, 1, 2, 128, 255])
        try:
            assert mediaio.read_image(spoilt, format="rgba", transforms=[T.Resize((4, 4))]).shape == (4, 4, 4)
        except mediaio.MediaError as error:
            assert "bytes>" in str(error)
