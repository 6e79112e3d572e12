import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from mediaio._runtime.turns import Turns


def test_turns_do_not_overlap(monkeypatch):
    monkeypatch.setattr(sys, "getswitchinterval", lambda: 60)
    turns, steps = Turns(), []

    def work(number):
        with turns.take():
            steps.append(number)
            threading.Event().wait(0.002)
            steps.append(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))
    assert not turns.taken
    assert steps[::2] == steps[1::2]
    assert sorted(steps[::2]) == list(range(24))


def test_a_stalled_turn_holds_up_nobody():
    turns, all_inside = Turns(), threading.Barrier(4)

    def work(_):
        with turns.take():
            assert turns.taken
            return all_inside.wait(60)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(work, range(4))) == [0, 1, 2, 3]
