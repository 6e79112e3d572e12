"""`python -m tests.install.compile_kernels MAJOR` compiles every CUDA kernel with NVRTC. It needs no GPU."""

import io
import re
import sys
from pathlib import Path

from cupy.cuda import compiler, nvrtc

from mediaio._filters import gpu

version = nvrtc.getVersion()
assert version[0] == int(sys.argv[1]), f"CuPy loaded NVRTC {version}"
(library,) = set(re.findall(r"/.*/libnvrtc\.so.*", Path("/proc/self/maps").read_text()))
assert Path(library).is_relative_to(sys.prefix), f"the extra must bring its own NVRTC, but CuPy loaded {library}"

supported = nvrtc.getSupportedArchs()
for arch in sorted({min(supported), 90, max(supported)}):
    for kernel in gpu.KERNELS:
        log = io.StringIO()
        code, _ = compiler.compile_using_nvrtc(gpu.kernel_source(kernel), ("-ftz=true",), str(arch), log_stream=log)
        assert kernel.encode() in code
        assert ".cu(" not in log.getvalue(), log.getvalue()
        print(f"NVRTC {version[0]}.{version[1]}: {kernel} compiles for sm_{arch}")
