"""mediaio's classes with torch tensors in place of arrays."""

from mediaio import CodecConfig
from mediaio.integrations.torch._dataset import AudioDataset, AudioTensorBatch, ClipDataset, TensorBatch
from mediaio.integrations.torch._reader import StreamReader
from mediaio.integrations.torch._writer import StreamWriter

__all__ = [
    "AudioDataset",
    "AudioTensorBatch",
    "ClipDataset",
    "CodecConfig",
    "StreamReader",
    "StreamWriter",
    "TensorBatch",
]
