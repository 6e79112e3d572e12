"""The kernels that convert pictures and samples."""
