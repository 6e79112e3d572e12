"""Finishes a repaired wheel: adds the licence of every library in it, checks its size, and prints its path.

Usage: add_notices.py WHEEL FFMPEG_PREFIX OUTPUT_FOLDER
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SIZE_LIMIT = 30_000_000
COMMON_LICENCES = Path("/usr/share/common-licenses")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def stem(library: str) -> str:
    """A library's name without its version and the hash that auditwheel adds."""
    return re.sub(r"(-[0-9a-f]{8})?\.so.*", "", library)


def outside_libraries(prefix: Path) -> dict[str, Path]:
    """The libraries that this FFmpeg loads from the system, by stem."""
    listing = output("env", f"LD_LIBRARY_PATH={prefix / 'lib'}", "ldd", *(prefix / "lib").glob("*.so"))
    paths = {Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing)}
    return {stem(path.name): path for path in paths if not path.is_relative_to(prefix)}


def package_of(library: Path) -> str:
    # dpkg may know the file by its name from before /lib was merged into /usr/lib.
    for name in (str(library), str(library).removeprefix("/usr")):
        found = subprocess.run(["dpkg-query", "--search", name], capture_output=True, text=True)
        if found.returncode == 0:
            return found.stdout.partition(": ")[0]
    sys.exit(f"{library} would go into the wheel, but it is from no Debian package, so its licence is unknown.")


def copy_notices(bundled: list[str], prefix: Path, notices: Path) -> None:
    shutil.copytree(prefix / "notices", notices, dirs_exist_ok=True)
    own = {stem(path.name) for path in (prefix / "lib").glob("*.so")}
    outside = outside_libraries(prefix)
    (notices / "common-licenses").mkdir()
    lines = ["The libraries in mediaio.libs, where each came from, and the folder here that has its licence.", ""]
    for library in bundled:
        if stem(library) in own:
            lines.append(f"{library}: built as ffmpeg/BUILD.txt says; ffmpeg")
            continue
        package = package_of(outside[stem(library)])
        fields = "--showformat=${Package} ${source:Package} ${source:Version}"
        name, source, version = output("dpkg-query", "--show", fields, package).split()
        lines.append(f"{library}: the distribution's source package {source} {version}; {source}")
        text = Path("/usr/share/doc", name, "copyright").read_text("utf-8")
        (notices / source).mkdir(exist_ok=True)
        (notices / source / "copyright").write_text(text, "utf-8")
        # Debian's notices only point to the licences that many packages share.
        for licence in re.findall(r"common-licenses/([\w.-]*\w)", text):
            if (COMMON_LICENCES / licence).is_file():
                shutil.copy(COMMON_LICENCES / licence, notices / "common-licenses")
    (notices / "LIBRARIES.txt").write_text("\n".join(lines) + "\n")


def declare(info: Path, gpl: bool) -> None:
    """Make the metadata describe the whole wheel, not mediaio's code alone."""
    metadata = info / "METADATA"
    head, _, description = metadata.read_text("utf-8").partition("\n\n")
    terms = f"{'GPL-2.0' if gpl else 'LGPL-2.1'}-or-later AND LicenseRef-Bundled-Libraries"
    head = re.sub(r"^License-Expression: .*", rf"\g<0> AND {terms}", head, flags=re.MULTILINE)
    lines = [line for line in head.split("\n") if not line.startswith("License-File:")]
    files = sorted(path for path in (info / "licenses").rglob("*") if path.is_file())
    lines += [f"License-File: {path.relative_to(info / 'licenses')}" for path in files]
    metadata.write_text("\n".join(lines) + "\n\n" + description, "utf-8")
    if gpl:  # The two wheels must not be mistaken for each other.
        metadata.write_text(re.sub(r"\nVersion: .*", r"\g<0>+gpl", metadata.read_text("utf-8"), count=1), "utf-8")
        info.rename(info.with_name(f"{info.stem}+gpl.dist-info"))


def main(wheel: Path, prefix: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel)
        (root,) = Path(scratch).iterdir()
        (info,) = root.glob("*.dist-info")
        copy_notices(sorted(path.name for path in (root / "mediaio.libs").iterdir()), prefix, info / "licenses")
        declare(info, gpl="--enable-gpl" in (prefix / "notices/ffmpeg/BUILD.txt").read_text())
        output(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, root)
        (finished,) = Path(scratch).glob("*.whl")
        size = finished.stat().st_size
        if size >= SIZE_LIMIT:
            sys.exit(f"The wheel would take {size:,} bytes, and must stay under {SIZE_LIMIT:,}.")
        print(shutil.copy(finished, folder))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
