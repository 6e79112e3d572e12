"""Builds mediaio_ext against the FFmpeg and NVIDIA headers that pkg-config finds.

With MEDIAIO_ABI3=1 it uses only Python's stable ABI, so that one wheel serves Python 3.11 and later.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The oldest supported release is FFmpeg 5.1.
FFMPEG = {
    "libavformat": "59.27",
    "libavcodec": "59.37",
    "libavfilter": "8.44",
    "libavdevice": "59.7",
    "libswscale": "6.7",
    "libswresample": "4.7",
    "libavutil": "57.28",
}
NVIDIA = "ffnvcodec >= 11.1"
INSTALL = "sudo apt-get install pkg-config " + " ".join(f"{name}-dev" for name in FFMPEG)
ABI3 = os.environ.get("MEDIAIO_ABI3") == "1"
ROOT = Path("mediaio_ext")
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False, "freethreading_compatible": True}
# NVIDIA's loader would print what our errors say.
QUIET_LOADER = [("FFNV_LOG_FUNC(...)", ""), ("FFNV_DEBUG_LOG_FUNC(...)", "")]
# Where floats may trap, a loop that chooses between two results is not vectorised.
VECTORISED = ["-O3", "-fno-trapping-math"]
# With Python's -fwrapv, GCC does not use the instruction that sums absolute differences.
OWN_FLAGS = {"block_matching": [*VECTORISED, "-fno-wrapv"], "sink": [*VECTORISED, "-ffp-contract=fast"]}
# Arm would fuse multiplications with additions, and so round otherwise; only the conversion does that everywhere.
# conda's Python asks for link-time optimisation, which compiles everything twice.
COMMON_FLAGS = ["-g0", "-ffp-contract=off", "-fno-lto"]
SUPPORT = "mediaio_ext.core.cython_support"
C_SOURCES = {
    "log": ["core/log_capture.c"],
    "software": ["decode/deinterlace.c", "decode/frame_memory.c", "decode/hwaccel.c"],
    "bitstream": ["demux/headers/*.c"],
    "mp4_track": ["demux/mp4/*.c"],
    "matroska_track": ["demux/matroska/*.c"],
    "sink": [
        "convert/kernels/axis.c",
        "convert/kernels/convert.c",
        "convert/kernels/rows_*.c",
        "convert/kernels/words_*.c",
    ],
    "resample": [],  # for its own loops
    "packer": ["convert/kernels/pack*.c"],
}


def pkg_config(*arguments: str) -> list[str] | None:
    try:
        done = subprocess.run(["pkg-config", *arguments], capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return shlex.split(done.stdout) if done.returncode == 0 else None


def check_headers() -> None:
    missing = [name for name, oldest in FFMPEG.items() if pkg_config(f"--atleast-version={oldest}", name) is None]
    if missing:
        sys.exit(
            f"mediaio needs the headers of FFmpeg 5.1 or later, and pkg-config did not find: {', '.join(missing)}.\n"
            f"On Debian or Ubuntu, run:\n    {INSTALL}\n"
            "For an FFmpeg elsewhere, set PKG_CONFIG_PATH to its lib/pkgconfig."
        )
    if pkg_config(NVIDIA) is None:
        print(
            "mediaio: NVIDIA's codec headers (11.1 or later) were not found, so this build is for the CPU alone.\n"
            "For device='cuda', run `sudo apt-get install libffmpeg-nvenc-dev` and build again.",
            file=sys.stderr,
        )


def extensions() -> list[Extension]:
    nvidia = pkg_config("--cflags", NVIDIA)
    compile_flags = [*COMMON_FLAGS, *(pkg_config("--cflags", *FFMPEG) or []), *(nvidia or [])]
    if ABI3:  # A function outside the stable ABI would otherwise fail only on import.
        compile_flags += ["-DPy_LIMITED_API=0x030B0000", "-Werror=implicit-function-declaration"]
    libraries = pkg_config("--libs", *FFMPEG) or []
    # Each module loads only the libraries that it calls: libavdevice alone pulls in dozens more.
    link_flags = ["-Wl,--as-needed", *libraries, "-ldl", "-lm"]
    # An FFmpeg outside the system's folders must load without LD_LIBRARY_PATH. Only the old kind of path also
    # serves the libraries that it needs in turn.
    link_flags += [f"-Wl,--disable-new-dtags,-rpath,{flag[2:]}" for flag in libraries if flag.startswith("-L")]
    headers = [str(path) for path in ROOT.rglob("*.h")]
    return [
        Extension(
            ".".join(module.with_suffix("").parts),
            [str(module), *(str(c) for glob in C_SOURCES.get(module.stem, []) for c in sorted(ROOT.glob(glob)))],
            include_dirs=[str(ROOT)],
            define_macros=QUIET_LOADER if module.parent.name == "cuda" else [],
            depends=headers,
            # The other modules only call libraries, and compile much faster this way.
            extra_compile_args=[
                *compile_flags,
                *OWN_FLAGS.get(module.stem, VECTORISED if module.stem in C_SOURCES else ["-O1"]),
            ],
            extra_link_args=link_flags,
            py_limited_api=ABI3,
        )
        for module in sorted(ROOT.glob("*/*.pyx"))
        if nvidia is not None or module.parent.name != "cuda"
    ]


def ffmpeg_stamp(folder: Path) -> Path:
    """A file that changes when the FFmpeg does, so that modules built against another are not reused."""
    found = repr([pkg_config(query, *FFMPEG) for query in ("--modversion", "--libs")])
    stamp = folder / "ffmpeg.txt"
    if not stamp.exists() or stamp.read_text() != found:
        folder.mkdir(parents=True, exist_ok=True)
        stamp.write_text(found)
    return stamp


class Build(build_ext):
    """Only compiling needs FFmpeg and runs Cython, so an sdist can be made anywhere and holds no generated C."""

    def run(self) -> None:
        from Cython.Build import cythonize

        check_headers()
        stamp = str(ffmpeg_stamp(Path(self.build_temp)))
        for extension in self.extensions:
            if extension.name == SUPPORT:
                extension.sources = [f"{SUPPORT.replace('.', '/')}.c"]
        translated = cythonize(
            self.extensions,
            nthreads=os.cpu_count() or 1,
            build_dir="build/cython",
            include_path=[str(ROOT / "include")],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SUPPORT,
        )
        for extension, generated in zip(self.extensions, translated, strict=True):
            extension.sources, extension.depends = generated.sources, [*generated.depends, stamp]
        super().run()


# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": Build},
        options={
            "build_ext": {"parallel": os.cpu_count()},
            "bdist_wheel": {"py_limited_api": "cp311" if ABI3 else False},
        },
    )
