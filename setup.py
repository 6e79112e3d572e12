"""Builds mediaio_ext against the FFmpeg and NVIDIA headers that pkg-config finds."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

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
INSTALL = "sudo apt-get install pkg-config " + " ".join(f"{name}-dev" for name in FFMPEG)
ROOT = Path("mediaio_ext")
NEED_NVIDIA = {"driver", "cuda_sink", "session", "nvdec", "cuda_packer", "nvenc_probe"}
# NVIDIA's loader would print what our errors say.
QUIET_LOADER = [("FFNV_LOG_FUNC(...)", ""), ("FFNV_DEBUG_LOG_FUNC(...)", "")]
C_SOURCES = {
    "log": ["log_capture.c"],
    "software": ["frame_memory.c"],
    "bitstream": ["headers/*.c"],
    "sink": ["kernels/convert.c", "kernels/rows_*.c", "kernels/words_*.c"],
    "packer": ["kernels/pack*.c"],
}


def pkg_config(*arguments: str) -> list[str] | None:
    try:
        done = subprocess.run(["pkg-config", *arguments], capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return shlex.split(done.stdout) if done.returncode == 0 else None


def extensions() -> list[Extension]:
    missing = [name for name, oldest in FFMPEG.items() if pkg_config(f"--atleast-version={oldest}", name) is None]
    if missing:
        sys.exit(
            f"mediaio needs the headers of FFmpeg 5.1 or later, and pkg-config did not find: {', '.join(missing)}.\n"
            f"On Debian or Ubuntu, run:\n    {INSTALL}"
        )
    nvidia = pkg_config("--cflags", "ffnvcodec >= 11.1")
    if nvidia is None:
        print(
            "mediaio: NVIDIA's codec headers (11.1 or later) were not found, so this build is for the CPU alone.\n"
            "For device='cuda', run `sudo apt-get install libffmpeg-nvenc-dev` and build again.",
            file=sys.stderr,
        )
    compile_flags = ["-g0", *(pkg_config("--cflags", *FFMPEG) or []), *(nvidia or [])]
    # Each module loads only the libraries that it calls: libavdevice alone pulls in dozens more.
    link_flags = ["-Wl,--as-needed", *(pkg_config("--libs", *FFMPEG) or []), "-ldl", "-lm"]
    headers = [str(path) for path in ROOT.rglob("*.h")]
    return [
        Extension(
            f"mediaio_ext.{module.stem}",
            [str(module), *(str(c) for glob in C_SOURCES.get(module.stem, []) for c in sorted(ROOT.glob(glob)))],
            include_dirs=[str(ROOT)],
            depends=headers,
            define_macros=QUIET_LOADER if module.stem in NEED_NVIDIA else [],
            # The other modules only call libraries, and compile much faster this way.
            extra_compile_args=["-O3" if module.stem in C_SOURCES else "-O1", *compile_flags],
            extra_link_args=link_flags,
        )
        for module in sorted(ROOT.glob("*.pyx"))
        if nvidia is not None or module.stem not in NEED_NVIDIA
    ]


# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            extensions(),
            nthreads=os.cpu_count() or 1,
            build_dir="build/cython",
            include_path=[str(ROOT / "include")],
            compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
