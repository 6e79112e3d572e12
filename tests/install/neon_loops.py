"""Checks that the hot loops of a build for aarch64 have become NEON instructions. `make test-arm` runs it.

Usage: neon_loops.py OBJDUMP
"""

import re
import subprocess
import sys
from pathlib import Path

# For each module and pattern of functions, some instructions on whole vectors that only its vectorised loops have.
WANTED = {
    "convert/sink": {
        "load": ["fmla"],
        "load_bytes": ["fmla", "fcvtzs"],
        "blend": ["fmla"],
        "resample": ["fmla"],
        "narrow": ["fmla", "fcvtzs"],
        "gather": ["ld2"],
        "reverse": ["tbl"],
        "interleave": ["st3", "st4"],
        "map_tones": ["fdiv"],
        "adjust": ["fmla", "fdiv"],
        "sum_luma": ["fcvtzs"],
        "load_whole_blocks": ["sqrdmulh"],
        "blend_words": ["sqrdmulh"],
        "resample_words": ["smlal2"],
        "narrow_words": ["sqxtun2"],
    },
    # ld2 takes the pairs of pixels that share a chroma sample.
    "convert/packer": {"mio_pack|pack_portable": ["ld3", "ld4", "ld2", "fmul", "fcvtzs"]},
    "convert/block_matching": {".*": ["uabd"]},
    "convert/resample": {".*": ["scvtf", "fmul", "fadd", "st2"]},
    "decode/software": {"mio_deinterlace": ["urhadd"]},
}


def vector_instructions(library):
    """The names of those in each function."""
    listing = subprocess.check_output([sys.argv[1], "--disassemble", "--no-show-raw-insn", library], text=True)
    parts = re.split(r"^[0-9a-f]+ <(\w+)[^>]*>:$", listing, flags=re.MULTILINE)
    for function, code in zip(parts[1::2], parts[2::2], strict=True):
        yield function, re.findall(r"\t(\w+)\t.*\bv\d+\.(?:16b|8h|4s|2d)", code)


missing = []
for module, functions in WANTED.items():
    (library,) = Path("mediaio_ext").glob(f"{module}.*so")
    found = list(vector_instructions(library))
    for wanted, instructions in functions.items():
        names = {name for function, names in found if re.fullmatch(wanted, function) for name in names}
        absent = [each for each in instructions if not any(name.startswith(each) for name in names)]
        missing += [f"{module}: {wanted} has no {each} on vectors" for each in absent]
if missing:
    sys.exit("\n".join(missing))
print("The hot loops are NEON")
