from typing import Any

from mediaio_ext.cuda.driver import Context

def probe(context: Context) -> list[dict[str, Any]]: ...
