"""The hook that notebooks call."""

from __future__ import annotations

import importlib


class Shown:
    """Base class of what a notebook shows as a contact sheet or a player."""

    def _repr_html_(self) -> str:
        # Views are made by the writers, which are built on the readers. So this alone calls upwards, and only when run.
        html: str = importlib.import_module("mediaio._views.notebook").to_html(self)
        return html
