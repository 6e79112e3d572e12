import re
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mediaio._sets import distinct, is_among

numbers = st.lists(st.integers(-5, 5), max_size=8)


@settings(derandomize=True, deadline=None, database=None)
@given(numbers, numbers)
def test_they_agree_with_pythons_sets(values, others):
    assert distinct(np.array([values, values])).tolist() == sorted(set(values))
    assert is_among(values, others).tolist() == [value in others for value in values]


def test_the_library_avoids_what_aborts_in_a_daemon_thread():
    """Asked for indices too, NumPy sorts, which is safe. The command line works in the main thread."""
    paths = [path for path in (Path(__file__).parents[1] / "mediaio").rglob("*.py") if "_cli" not in path.parts]
    assert paths
    hashing = re.compile(r"np\.(?:unique(?!.*return_index)|isin\(|\w+1d\().*")
    assert not [line for path in paths for line in hashing.findall(path.read_text()) if "atleast_1d" not in line]
