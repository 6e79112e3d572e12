"""Makes `import` give one of mediaio's adapters under the name of the library that it stands in for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from mediaio._errors import StateError


class _Installed(Distribution):
    """Both the distribution and its finder. transformers asks `importlib.metadata` for a library's version."""

    def __init__(self, name: str, version: str) -> None:
        self._name, self._version = name, version

    def read_text(self, filename: str) -> str | None:
        return f"Name: {self._name}\nVersion: {self._version}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(path)

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        if (context.name or "").lower() == self._name:
            yield self

    def find_spec(self, *arguments: object) -> None:
        return None


def install_as(name: str, package: ModuleType) -> None:
    """The package, and the modules that it has imported, get a second name. Doing so again changes nothing."""
    if (present := sys.modules.get(name)) is package:
        return
    if present is not None:
        raise StateError(f"the real {name} has been imported already; call install() before anything imports it")
    members = {member: getattr(package, member) for member in package.__all__}
    sys.modules[name], inside = package, f"{package.__name__}."
    members |= {key.removeprefix(inside): each for key, each in sys.modules.copy().items() if key.startswith(inside)}
    sys.modules.update({f"{name}.{key}": each for key, each in members.items() if isinstance(each, ModuleType)})
    sys.meta_path.insert(0, _Installed(name, package.__version__))
