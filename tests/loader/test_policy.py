"""The policy, run against a simulated machine: seven engines that clips share, and sixteen cores."""

import heapq
import random

import pytest

from mediaio._loader.policy import Policy, Request, Work

# Pixels, bytes, and the seconds that a core and an engine take for 16 of 300 frames.
KINDS = [(340 * 256, 44e4, 0.1, 0.044), (960 * 540, 145e4, 0.56, 0.08), (1280 * 720, 254e4, 0.96, 0.119)]
KINDS.append((1920 * 1080, 448e4, 2.1, 0.235))
ENGINES, BATCH = 7, 8


def simulate(count, *, cores=16, kinds=KINDS, slower=1.0, steps=24, threads=120, mixed=True):
    """When each batch is delivered, and the kinds of clip that the cores took."""
    policy, rng = Policy(cores, ENGINES, 2 * ENGINES), random.Random(0)
    on_cores, on_engines, done, delivered, taken = [], {}, set(), [], []
    now = submitted = 0
    while len(delivered) * BATCH < count:
        while submitted < min(count, (len(delivered) + steps) * BATCH, len(done) + threads):
            pixels, size = kinds[submitted % len(kinds)][:2]
            policy.submit(Request(submitted, submitted // BATCH, Work("h264", pixels, 290, size), mixed, True))
            submitted += 1
        for request in policy.grant(now):
            kind, noise = request.place % len(kinds), rng.uniform(0.85, 1.15)
            if request.hardware:
                on_engines[request] = kinds[kind][3] * noise
            else:
                heapq.heappush(on_cores, (now + kinds[kind][2] * slower * noise, request.place, request))
                taken.append(kind)
        assert len(on_cores) < cores and len(on_engines) <= 2 * ENGINES
        speed = min(ENGINES / max(len(on_engines), 1), 1)
        ends = [(now + left / speed, request.place, request) for request, left in on_engines.items()]
        end, _, finished = min(ends + on_cores[:1])
        on_engines = {each: left - (end - now) * speed for each, left in on_engines.items() if each is not finished}
        if not finished.hardware:
            heapq.heappop(on_cores)
        now = end
        policy.finish(finished, now, measure=True)
        done.add(finished.place)
        while done.issuperset(range(len(delivered) * BATCH, (len(delivered) + 1) * BATCH)):
            delivered.append(now)
    return delivered, taken


def test_cores_add_nearly_all_that_they_can():
    alone, none = simulate(560, mixed=False)
    together, taken = simulate(560)
    assert not none and 560 / alone[-1] == pytest.approx(ENGINES * 4 / sum(kind[3] for kind in KINDS), rel=0.05)
    # The best possible split gives 81 a second.
    assert 560 / together[-1] > 75
    assert taken.count(0) > 120 and taken.count(3) < 10
    assert together[0] < 1.5 * alone[0]


@pytest.mark.parametrize(
    "machine",
    [{"slower": 4}, {"slower": 0.4}, {"cores": 2}, {"cores": 1}, {"steps": 2}, {"steps": 5}, {"kinds": KINDS[3:]}],
    ids=str,
)
def test_cores_never_slow_the_engines_down(machine):
    assert simulate(240, **machine)[0][-1] < 1.03 * simulate(240, **machine, mixed=False)[0][-1]


def test_what_only_one_kind_can_take_waits_for_it():
    policy, work = Policy(2, 1, 1), Work("av1", 1 << 20, 100, 1 << 20)
    requests = [Request(i, 0, work, may_use_cores=i < 3, may_use_engines=i >= 3) for i in range(6)]
    for request in requests:
        policy.submit(request)
    assert [(request.place, request.hardware) for request in policy.grant(0)] == [(0, False), (1, False), (3, True)]
    policy.finish(requests[0], 1, measure=True)
    assert policy.grant(1) == [requests[2]]


def test_a_few_large_clips_share_all_the_cores():
    policy = Policy(16)
    for place in range(2):
        policy.submit(Request(place, place, Work("h264", 1 << 21, 9000, 1 << 28), among=2))
    assert [request.threads for request in policy.grant(0)] == [8, 8]
