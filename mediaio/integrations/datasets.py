"""Hugging Face datasets' `Video` and `Audio` features over mediaio's readers, which give NumPy arrays without torch.

from mediaio.integrations import datasets
datasets.install()
"""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
from datasets.features import features
from datasets.formatting import jax_formatter, np_formatter, tf_formatter, torch_formatter
from datasets.utils.file_utils import is_local_path, xopen
from datasets.utils.py_utils import string_to_dict
from numpy.typing import NDArray

from mediaio import AudioReader, VideoReader, write_audio
from mediaio._errors import ArgumentError, StateError
from mediaio.integrations._errors import runtime_errors
from mediaio.integrations._streams import channels_first, mixing_gain, open_best

__all__ = ["DatasetAudio", "DatasetVideo", "install"]

_Tokens = dict[str, Any] | None
_encode_file = datasets.Video.encode_example  # Both features store a path or bytes in this way.


class _Decoded:
    """A reader that remembers the cell that it came from."""

    _origin: tuple[Any, dict[str, Any], _Tokens]
    """The arguments of `_decode_example`."""

    @property
    def path(self) -> str | None:
        """The file's path or name, as the data set has it."""
        return self._origin[1]["path"]  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode_example, self._origin


class DatasetVideo(_Decoded, VideoReader):
    """What a `Video` feature decodes to: a `VideoReader`, whose layout is the feature's `dimension_order`."""


class DatasetAudio(_Decoded, AudioReader):
    """What an `Audio` feature decodes to: an `AudioReader` that also takes the keys of datasets' own decoder.

    "array" is all the samples, as the mean of the channels. The others are "sampling_rate" and "path".
    """

    def __getitem__(self, index: int | slice | str) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index == "array":
            return channels_first(self.samples_between(None, None), mixing_gain(self)).mean(0)
        return {"sampling_rate": self.sample_rate, "path": self.path}[index]

    def __contains__(self, key: object) -> bool:
        """Python would otherwise compare the key with every sample."""
        return key in ("array", "sampling_rate", "path")


def install() -> None:
    """Make every `Video` and `Audio` feature decode through mediaio, in data sets that are already loaded too.

    What is stored does not change. TorchCodec is no longer imported.
    """
    if datasets.Video.decode_example is _decode_example:
        return
    datasets.config.TORCHCODEC_AVAILABLE = False
    # Subclasses would not do: builders, caches and Arrow schemas all make the library's own classes.
    datasets.Video.decode_example = datasets.Audio.decode_example = _decode_example
    datasets.Video.encode_example, datasets.Audio.encode_example = _encode_video, _encode_audio
    features._cast_to_python_objects = _storing_readers(features._cast_to_python_objects)
    for formatter in (
        np_formatter.NumpyFormatter, torch_formatter.TorchFormatter, jax_formatter.JaxFormatter,
        tf_formatter.TFFormatter,
    ):  # fmt: skip
        formatter._recursive_tensorize = _passing_readers(formatter._recursive_tensorize)


def _storing_readers(cast: Callable[..., Any]) -> Callable[..., Any]:
    """`map` writes back the readers that its function returns."""

    @functools.wraps(cast)
    def cast_or_store(value: Any, *args: Any, **kwargs: Any) -> Any:
        return (dict(value._origin[1]), True) if isinstance(value, _Decoded) else cast(value, *args, **kwargs)

    return cast_or_store


def _passing_readers(tensorize: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`with_format` would decode a whole file into an array."""

    @functools.wraps(tensorize)
    def tensorize_or_pass(self: Any, value: Any) -> Any:
        return value if isinstance(value, _Decoded) else tensorize(self, value)

    return tensorize_or_pass


@runtime_errors()
def _decode_example(feature: Any, value: Any, token_per_repo_id: _Tokens = None) -> Any:
    if not feature.decode:
        raise StateError(f"decoding is disabled for this feature; use {type(feature).__name__}(decode=True)")
    if not isinstance(value, dict | str):
        return value  # It has been decoded already.
    cell = {"bytes": None, "path": value} if isinstance(value, str) else {key: value[key] for key in ("bytes", "path")}
    source, stream = _source_of(cell, token_per_repo_id), feature.stream_index
    reader: Any
    if isinstance(feature, datasets.Audio):
        reader = open_best(
            DatasetAudio, source, stream, sample_rate=feature.sampling_rate, channels=feature.num_channels
        )
    else:
        reader = open_best(
            DatasetVideo, source, stream, layout=feature.dimension_order, device=str(feature.device or "cpu"),
            threads=feature.num_ffmpeg_threads or None,
        )  # fmt: skip
    reader._origin = feature, cell, token_per_repo_id
    return reader


def _source_of(cell: dict[str, Any], tokens: _Tokens) -> Any:
    """A remote path may lead into an archive or a private repository, so the library opens it."""
    if cell["bytes"] is None and cell["path"] is None:
        raise ArgumentError("a video or audio cell needs a 'path' or 'bytes', but both are None")
    if cell["bytes"] is not None or is_local_path(cell["path"]):
        return cell
    url, config = cell["path"].split("::")[-1], datasets.config
    fields = string_to_dict(
        url, config.HUB_DATASETS_URL if url.startswith(config.HF_ENDPOINT) else config.HUB_DATASETS_HFFS_URL
    )
    token = (tokens or {}).get(fields["repo_id"]) if fields else None
    return xopen(cell["path"], "rb", download_config=datasets.DownloadConfig(token=token))


def _encode_video(feature: Any, value: Any) -> Any:
    return dict(value._origin[1]) if isinstance(value, _Decoded) else _encode_file(feature, value)


def _encode_audio(feature: Any, value: Any) -> Any:
    if isinstance(value, dict) and "array" in value:
        return _as_wav(np.asarray(value["array"], np.float32), value.get("sampling_rate"))
    if isinstance(value, dict) and (value.get("path") or "").endswith("pcm") and os.path.isfile(value["path"]):
        raw = np.frombuffer(value["bytes"], "<i2") if value.get("bytes") else np.fromfile(value["path"], "<i2")
        return _as_wav(raw, value.get("sampling_rate"))
    if isinstance(value, list | np.ndarray):
        raise ArgumentError("give audio samples as {'array': samples, 'sampling_rate': rate}")
    return _encode_video(feature, value)


def _as_wav(samples: NDArray[Any], rate: int | None) -> dict[str, Any]:
    """`samples` is (samples,) or (channels, samples)."""
    if rate is None:
        raise ArgumentError("audio samples do not say what their rate is; add the key 'sampling_rate'")
    write_audio(file := io.BytesIO(), samples.T, sample_rate=int(rate), container="wav", codec="pcm_s16le")
    return {"bytes": file.getvalue(), "path": None}
