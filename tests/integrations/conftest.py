import sys

import pytest

import mediaio
from tests.loader.conftest import clips

__all__ = ["clips"]


@pytest.fixture
def without_real_libraries(monkeypatch):
    """As if they had not been imported. What an `install()` does is undone afterwards."""

    def take_out():
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in ("torchcodec", "decord")
        }

    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    real = take_out()
    yield
    take_out()
    sys.modules.update(real)


@pytest.fixture
def decoded_sizes(monkeypatch):
    """The height and width of each NCHW array of frames that `VideoReader.frames` returns."""
    sizes, frames = [], mediaio.VideoReader.frames

    def watched(*arguments, **options):
        if len(result := frames(*arguments, **options)):
            sizes.append(result.data.shape[-2:])
        return result

    monkeypatch.setattr(mediaio.VideoReader, "frames", watched)
    return sizes


@pytest.fixture(scope="module")
def offline_hub(tmp_path_factory):
    """Hugging Face's libraries ask no server, and cache in a temporary folder. Children inherit that."""
    constants = pytest.importorskip("huggingface_hub.constants")
    config, home = pytest.importorskip("datasets.config"), tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HOME", str(home))
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        patch.setattr(config, "HF_HUB_OFFLINE", True)
        patch.setattr(config, "HF_DATASETS_CACHE", home / "datasets")
        yield
