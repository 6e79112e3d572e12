import pytest


@pytest.fixture(params=["portable", "native", pytest.param("cuda", marks=pytest.mark.cuda)])
def kernel(request):
    """Each implementation of the conversion. "native" is AVX2 or NEON where the processor has it."""
    return request.param
