"""The types of the keyword arguments that the `write_` functions hand on to a `Writer` and its streams."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from mediaio._filters.graph_description import Description
from mediaio._types import Format, WrittenColorMatrix, WrittenLayout


class EncodingKeywords(TypedDict, total=False):
    container: str | None
    metadata: Mapping[str, Any] | None
    overwrite: bool
    container_options: Mapping[str, Any] | None
    timeout: float | None
    codec: str | None
    bit_rate: int | str | None
    filter: Description | None
    options: Mapping[str, Any] | None


class PictureKeywords(EncodingKeywords, total=False):
    format: Format
    layout: WrittenLayout
    crf: float | None
    pixel_format: str | None
    color_matrix: WrittenColorMatrix | None
