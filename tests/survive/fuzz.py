"""Fuzzes the parsers that mediaio has of its own, with libFuzzer. It needs clang, and Atheris for the Python ones.

Native code is compiled again for this, with coverage, AddressSanitizer and UBSan. Each fuzzer keeps its corpus, and
any input that fails, under build/survive/fuzz, and a later run goes on from there.
"""

import argparse
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

NAMES = (
    "headers", "movie", "blocks", "containers", "tables", "audio", "frames", "flac", "pictures", "tar", "slices",
    "state", "cache",
)  # fmt: skip
FOLDER = Path("build/survive/fuzz")
_CLANG = ("clang", "-O1", "-g", "-fno-sanitize-recover=all", "-Imediaio_ext")
_C_FOLDERS = {"headers": ["headers"], "movie": ["mp4"], "blocks": ["matroska", "headers"]}
# Modules of mediaio_ext.
_CYTHON = {
    "audio": "demux.audio_headers",
    "frames": "demux.audio_frames",
    "flac": "decode.short_flac",
    "pictures": "demux.picture_header",
}
_WATCHED = [
    "mediaio._demux", "mediaio._index", "mediaio._read", "mediaio._loader", "mediaio._io.tar_index", "tarfile",
    "mediaio._edit.h264_slices", "mediaio._edit.open_gops",
]  # fmt: skip


def _command(name):
    """How to start a fuzzer, and what to add to its environment."""
    if name in _C_FOLDERS:
        sources = [path for folder in _C_FOLDERS[name] for path in Path("mediaio_ext/demux", folder).glob("*.c")]
        sources.append(Path(__file__).with_name(f"fuzz_{name}.c"))
        program = FOLDER / f"fuzz_{name}"
        subprocess.run([*_CLANG, "-fsanitize=fuzzer,address,undefined", *sources, "-o", program], check=True)
        return [program], {}
    command = [sys.executable, "-c", f"from tests.survive.fuzz import serve; serve({name!r})"]
    if name not in _CYTHON:
        return command, {}
    import atheris

    ffmpeg = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libavcodec", "libavutil"], text=True)
    flags = ["-shared", "-fPIC", "-fwrapv", "-fsanitize=fuzzer-no-link,address,undefined", *shlex.split(ffmpeg)]
    source, module = f"build/cython/mediaio_ext/{_CYTHON[name].replace('.', '/')}.c", FOLDER / f"{name}.so"
    subprocess.run([*_CLANG, source, "-I", sysconfig.get_path("include"), *flags, "-o", module], check=True)
    return command, {"LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so", "ASAN_OPTIONS": "detect_leaks=0"}


def serve(name):
    """The process of a fuzzer in Python. Nothing may import mediaio before this does."""
    import atheris

    # Or the ffmpeg command would run under the sanitizer too.
    os.environ.pop("LD_PRELOAD", None)
    if name in _CYTHON:
        spec = importlib.util.spec_from_file_location(f"mediaio_ext.{_CYTHON[name]}", FOLDER / f"{name}.so")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    with atheris.instrument_imports(include=_WATCHED):
        from tests.survive.fuzz_targets import TARGETS
    target = TARGETS[name]()
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(sys.argv, lambda data: target(data))
    atheris.Fuzz()


def fuzz(name, seconds, inputs):
    from tests.survive.fuzz_targets import TARGETS

    (corpus := FOLDER / name).mkdir(parents=True, exist_ok=True)
    for seed in () if inputs else TARGETS[name].seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    command, environment = _command(name)
    # The time limit is the wall's, and long because the machine may be busy.
    flags = [f"-max_total_time={seconds}", "-timeout=180", "-rss_limit_mb=2048", f"-artifact_prefix={corpus}-"]
    log, before = FOLDER / f"{name}.log", sum(os.times()[2:4])
    print(f"Fuzzing {name}; its log is {log}", flush=True)
    with log.open("w") as file:
        done = subprocess.run([*command, *flags, *(inputs or [corpus])], env=os.environ | environment, stderr=file,
                              stdout=file)  # fmt: skip
    lines = log.read_text(errors="replace").splitlines()
    print(*(lines[-60:] if done.returncode else [line for line in lines if "DONE" in line]), sep="\n")
    print(f"It had {sum(os.times()[2:4]) - before:.0f} s of CPU time.", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.survive.fuzz", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seconds", type=int, default=600, help="for each fuzzer")
    parser.add_argument("--inputs", nargs="+", help="run these files once, in place of fuzzing")
    options = parser.parse_args()
    if not shutil.which("clang"):
        return "The fuzzers need clang. On Debian or Ubuntu, run:\n    sudo apt-get install clang libclang-rt-dev"
    failed = [name for name in options.only if not fuzz(name, options.seconds, options.inputs)]
    return f"These fuzzers failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
