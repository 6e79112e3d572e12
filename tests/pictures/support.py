"""Pictures that Pillow writes, and what it reads of them."""

import io
import struct

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

pillow_heif.register_heif_opener()

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"]
LOSSY = {"JPEG", "WEBP", "AVIF", "HEIF"}


def scene(height=45, width=61, seed=0):
    """RGBA. Its brightness has detail, its colour changes slowly, and no flip or turn leaves it alike."""
    y, x = np.mgrid[:height, :width]
    grain = np.random.default_rng(seed).integers(0, 30, (height, width, 1))
    colour = np.stack([200 * x / width, 200 * y / height, np.full_like(x, 40 * (seed % 5))], -1)
    return np.dstack([colour + grain, 255 * (x + y) / (height + width)]).astype(np.uint8)


def encoded(format, mode="RGB", size=(45, 61), seed=0, orientation=None, **options):
    image, file = Image.fromarray(scene(*size, seed)), io.BytesIO()
    image = image.convert(mode) if mode.endswith("A") else image.convert("RGB").convert(mode)
    if orientation:
        (exif := Image.Exif())[274] = orientation
        options["exif"] = exif.tobytes() if format == "HEIF" else exif
    image.save(file, format, **options)
    return file.getvalue()


def by_pillow(data, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode))


def assert_like(found, wanted, lossy):
    """Lossy decoders differ in rounding, and in how they bring chroma to full size."""
    assert found.shape == wanted.shape and found.dtype == wanted.dtype
    error = abs(found.astype(int) - wanted)
    assert error.mean() <= 2 * lossy and error.max() <= 14 * lossy


def tiff_of(tags, body):
    """A TIFF whose `body` is at offset 8. Each tag has its number, type and values."""
    entries = []
    for tag, kind, values in tags:
        field = np.asarray(values, {3: "<u2", 4: "<u4", 7: "u1"}[kind]).tobytes()
        if len(field) > 4:
            body, field = body + field, struct.pack("<I", 8 + len(body))
        entries.append(struct.pack("<HHI4s", tag, kind, len(values), field))
    directory = struct.pack("<H", len(tags)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory
