"""The files of an HLS presentation, which replace those of an earlier one together or not at all."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile

from mediaio._io.file_destinations import check_replaceable, system_errors, temporary_name

_REFERENCE = re.compile(r'^[^#\s].*|(?<=[:,]URI=")[^"]*', re.MULTILINE)


class PlaylistFiles:
    """They are written in `staging`, a hidden directory beside the master playlist. `close` removes that."""

    def __init__(self, master: str, overwrite: bool) -> None:
        check_replaceable(master, overwrite)
        self.name, self._overwrite = master, overwrite
        self._directory, self.master = os.path.split(os.path.abspath(master))
        self.staging = temporary_name(os.path.join(self._directory, "hls"))
        self._made: list[str] = []
        self._detour: str | None = None

    def open(self) -> str:
        """Create `staging` and the directories above it, and return the path by which FFmpeg is to know it."""
        missing = self._directory
        while not os.path.lexists(missing):
            self._made.append(missing)
            missing = os.path.dirname(missing)
        with system_errors(self.name):
            os.makedirs(self.staging)
            if "%" not in self.staging:
                return self.staging
            # The HLS muxer takes a % anywhere in a path for a field, and has no escape that holds for all its files.
            self._detour = tempfile.mkdtemp()
            os.symlink(self.staging, link := os.path.join(self._detour, "hls"))
            return link

    def listed(self) -> list[str]:
        """The paths of the earlier presentation's files, as far as they lie beside its master playlist."""
        found, there = {self.master: None}, set(os.listdir(self._directory) if os.path.isdir(self._directory) else ())
        for _ in ("master", "media playlists"):
            for playlist in [name for name in found if name == self.master or name.endswith(".m3u8")]:
                with contextlib.suppress(OSError), open(os.path.join(self._directory, playlist), "rb") as file:
                    text = os.fsdecode(file.read())
                    found |= dict.fromkeys(name.strip() for name in _REFERENCE.findall(text))
        return [os.path.join(self._directory, name) for name in found if name in there]

    def commit(self, prefix: str) -> None:
        """Segments go first and the master playlist last. Of the earlier files, those named with `prefix` go away."""
        with system_errors(self.name):
            names = sorted(os.listdir(self.staging), key=lambda name: (name == self.master, name.endswith(".m3u8")))
            stale = [name for name in map(os.path.basename, self.listed()) if name.startswith(prefix)]
            for name in names:
                check_replaceable(os.path.join(self._directory, name), self._overwrite)
            os.mkdir(aside := os.path.join(self.staging, "earlier"))
            moves = []
            for name in dict.fromkeys((*names, *stale)):
                new, target = os.path.join(self.staging, name), os.path.join(self._directory, name)
                moves += [(target, os.path.join(aside, name))] * os.path.lexists(target)
                moves += [(new, target)] * os.path.exists(new)
            with contextlib.ExitStack() as undo:
                for source, target in moves:
                    os.rename(source, target)
                    undo.callback(os.rename, target, source)
                undo.pop_all()

    def close(self) -> None:
        for directory in filter(None, (self.staging, self._detour)):
            shutil.rmtree(directory, ignore_errors=True)
        for directory in self._made:
            with contextlib.suppress(OSError):
                os.rmdir(directory)
