"""Pictures that Pillow writes, and what it reads of them."""

import io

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
