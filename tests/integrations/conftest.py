import sys

import pytest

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
