"""Cython's own code for memoryviews and functions, which setup.py has it generate in place of this file.

Each module would otherwise compile a copy, and those made up a third of the build.
"""
