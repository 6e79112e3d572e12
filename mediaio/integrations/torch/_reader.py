"""StreamReader, for programs written for torchaudio.io."""

from __future__ import annotations

from typing import Any

import torch

import mediaio


class StreamReader(mediaio.StreamReader):
    """`mediaio.StreamReader`, whose chunks are tensors with a `pts`. They share the arrays' memory."""

    def __init__(self, src: Any, *arguments: Any, **options: Any) -> None:
        # torchaudio took a file's bytes as a tensor too.
        super().__init__(src.numpy() if isinstance(src, torch.Tensor) else src, *arguments, **options)

    def _chunk(self, array: Any, pts: float) -> Any:
        tensor = torch.from_dlpack(array)
        tensor.pts = pts
        return tensor
