"""Only Cython's generated code uses this module."""
