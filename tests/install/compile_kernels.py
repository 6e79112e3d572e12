"""`python -m tests.install.compile_kernels MAJOR` compiles every CUDA kernel with NVRTC. It needs no GPU."""

import re
import sys
from pathlib import Path

from cupy.cuda import nvrtc

from mediaio._convert import cuda_kernels

version = nvrtc.getVersion()
assert version[0] == int(sys.argv[1]), f"CuPy loaded NVRTC {version}"
(library,) = set(re.findall(r"/.*/libnvrtc\.so.*", Path("/proc/self/maps").read_text()))
assert Path(library).is_relative_to(sys.prefix), f"the extra must bring its own NVRTC, but CuPy loaded {library}"

supported = nvrtc.getSupportedArchs()
for arch in sorted({min(supported), 90, max(supported)}):
    for kernel in cuda_kernels.KERNELS:
        # CuPy's own compiler asks the driver for the current device. These are the options that it passes.
        program = nvrtc.createProgram(cuda_kernels.kernel_source(kernel), "kernel.cu", (), ())
        try:
            nvrtc.compileProgram(program, ("-ftz=true", f"-arch=sm_{arch}", "--device-as-default-execution-space"))
        except nvrtc.NVRTCError:
            sys.exit(nvrtc.getProgramLog(program))
        assert kernel.encode() in nvrtc.getCUBIN(program)
        print(f"NVRTC {version[0]}.{version[1]}: {kernel} compiles for sm_{arch}")
