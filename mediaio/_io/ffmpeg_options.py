"""The caller's `options` as FFmpeg takes them."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mediaio._errors import ArgumentError, ArgumentTypeError


def ffmpeg_options(options: Mapping[str, object], without: Collection[str] = ()) -> dict[str, str]:
    """Every value as text, leaving out None and the keys in `without`."""
    texts = {}
    for key, value in options.items():
        if not isinstance(key, str):
            raise ArgumentTypeError(f"The names in options must be str, not {key!r}.")
        if key not in without and value is not None:
            texts[key] = str(int(value) if isinstance(value, bool) else value)
            if "\0" in key + texts[key]:
                raise ArgumentError(f"The option {key!r} holds a NUL character.")
    return texts
