from mediaio_ext.cuda.driver import Context

CODECS: dict[str, int]
CHROMAS: dict[str, int]

def limits(context: Context, codec: str, chroma: str, depth: int) -> tuple[int, int, int, int, int, int] | None: ...
