"""NVIDIA's driver, NVDEC and the CUDA kernels' callers. A build without NVIDIA's headers lacks these modules."""
