from tests.edit.conftest import clip, film

__all__ = ["clip", "film"]
