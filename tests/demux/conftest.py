from tests.io.conftest import clips, files

__all__ = ["clips", "files"]
