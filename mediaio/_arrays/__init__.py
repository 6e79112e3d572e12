"""Host and CUDA memory, fences and DLPack."""
