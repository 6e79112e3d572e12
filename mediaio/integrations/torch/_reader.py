"""StreamReader, for programs written for torchaudio.io."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

import mediaio
from mediaio._demux.stream_choice import best_stream
from mediaio.integrations._errors import runtime_errors, with_runtime_errors


@with_runtime_errors
class StreamReader(mediaio.StreamReader):
    """`mediaio.StreamReader`, whose chunks are tensors with a `pts`. They share the arrays' memory.

    As in torchaudio, the default streams are FFmpeg's best, and errors are also RuntimeErrors.
    """

    def __init__(self, src: Any, *arguments: Any, **options: Any) -> None:
        # torchaudio took a file's bytes as a tensor too.
        super().__init__(src.numpy() if isinstance(src, torch.Tensor) else src, *arguments, **options)

    def _main_stream(self, media_type: str) -> int | None:
        return header.index if (header := best_stream(self._headers, media_type)) else None

    def _stream(self, patience: float | None) -> Iterator[list[Any]]:
        with runtime_errors():
            yield from super()._stream(patience)

    def _chunk(self, array: Any, pts: float) -> Any:
        tensor = torch.from_dlpack(array)
        tensor.pts = pts
        return tensor
