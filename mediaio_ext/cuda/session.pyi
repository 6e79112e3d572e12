from mediaio_ext.cuda.driver import Context

CODECS: dict[str, int]
CHROMAS: dict[str, int]

def limits(context: Context, codec: str, chroma: str, depth: int) -> tuple[int, int, int, int, int, int] | None: ...

class NvdecSession:
    max_height: int
    max_width: int
    max_surfaces: int
    def __init__(self, context: Context, codec: str, chroma: str, depth: int, height: int, width: int) -> None: ...
    def take_counts(self) -> tuple[int, int]: ...
    def close(self) -> None: ...
