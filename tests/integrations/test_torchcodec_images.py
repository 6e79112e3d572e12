"""The drop-in's `decode_image`, beside Pillow."""

import importlib

import numpy as np
import PIL.Image
import pytest

torch = pytest.importorskip("torch")
decoders = importlib.import_module("mediaio.integrations.torchcodec.decoders")


@pytest.mark.parametrize(("mode", "name"), [("RGB", "RGB"), ("gray", "L"), (decoders.ImageReadMode.RGB_ALPHA, "RGBA")])
def test_a_picture_is_upright_with_its_channels_first(mode, name, tmp_path):
    picture, exif = (
        PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 10, 4), np.uint8)),
        PIL.Image.Exif(),
    )
    exif[0x0112] = 6
    picture.save(path := tmp_path / "turned.png", exif=exif)
    expected = np.atleast_3d(picture.rotate(-90, expand=True).convert(name)).transpose(2, 0, 1)
    for source in path, torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8):
        decoded = decoders.decode_image(source, mode=mode)
        assert (decoded.shape, decoded.dtype) == (expected.shape, torch.uint8)
        assert np.abs(decoded.numpy().astype(int) - expected).max() <= (name == "L")


def test_other_modes_raise():
    with pytest.raises(NotImplementedError, match="offers the modes"):
        decoders.decode_image(b"", mode="UNCHANGED")
    with pytest.raises(ValueError, match="RBG"):
        decoders.decode_image(b"", mode="RBG")
