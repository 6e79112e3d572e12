from tests.loader.conftest import clips

__all__ = ["clips"]
