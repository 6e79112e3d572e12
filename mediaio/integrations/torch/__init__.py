"""mediaio's classes with torch tensors in place of arrays."""

from mediaio import CodecConfig, StreamWriter  # These take tensors as they are.
from mediaio.integrations.torch._dataset import AudioDataset, AudioTensorBatch, ClipDataset, TensorBatch
from mediaio.integrations.torch._reader import StreamReader

__all__ = [
    "AudioDataset",
    "AudioTensorBatch",
    "ClipDataset",
    "CodecConfig",
    "StreamReader",
    "StreamWriter",
    "TensorBatch",
]
