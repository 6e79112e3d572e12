"""Native mechanism for mediaio. Private: nothing here is a public interface."""

import importlib

# A system upgrade removes the FFmpeg that a source build was linked to, and the loader's message names no way out.
try:
    importlib.import_module("mediaio_ext.core.log")
except ModuleNotFoundError as error:
    raise ImportError(
        f"mediaio's native modules in {__path__[0]} are not built for this Python. In a checkout, run `make build`, "
        "or leave its folder to use an installed mediaio."
    ) from error
except ImportError as error:
    raise ImportError(
        f"mediaio could not load the FFmpeg that it was built against ({error}). "
        "Install mediaio again, which builds it against the present one, or install a wheel that carries its own."
    ) from error
