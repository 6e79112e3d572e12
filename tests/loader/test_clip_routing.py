"""The policy, run against a simulated machine: seven engines that clips share, and sixteen cores."""

import heapq
import random

import pytest

from mediaio._decode.backends.nvdec_backend import decoder_slots
from mediaio._loader.clip_routing import ClipRequest, ClipRouter, Work

# Pixels, bytes, and the seconds that a core and an engine take for 16 of 300 frames.
KINDS = [(340 * 256, 44e4, 0.2, 0.044), (960 * 540, 145e4, 0.59, 0.08), (1280 * 720, 254e4, 1.0, 0.119)]
KINDS.append((1920 * 1080, 448e4, 1.9, 0.235))
ENGINES, BATCH, OPENING = 7, 8, 0.0065
SLOTS = decoder_slots(ENGINES)


def durations(costs, lockstep):
    """How long clips take on the engines together. On an H200, all go at the pace of the slowest."""
    if lockstep:
        return [max(1.13 * max(costs), sum(costs) / (0.87 * ENGINES)) for _ in costs]
    return [cost * max(len(costs) / ENGINES, 1) for cost in costs]


def simulate(count, *, cores=17, kinds=KINDS, slower=1.0, steps=20, threads=99, mixed=True, lockstep=True):
    """When each batch is delivered, and the kinds of clip that the cores took."""
    policy, rng = ClipRouter(cores, ENGINES, SLOTS), random.Random(0)
    on_cores, on_engines, done, delivered, taken = [], {}, set(), [], []
    now = submitted = opened = 0
    while len(delivered) * BATCH < count:
        while submitted < min(count, (len(delivered) + steps) * BATCH, len(done) + threads):
            policy.submit(ClipRequest(submitted, submitted // BATCH, opening=True))
            submitted += 1
        for request in policy.grant(now):
            kind, noise = request.place % len(kinds), rng.uniform(0.85, 1.15)
            if request.opening:
                opened = max(opened, now) + OPENING  # one at a time, under the GIL
                heapq.heappush(on_cores, (opened, request.place, request))
            elif request.hardware:
                on_engines[request] = noise
            else:
                heapq.heappush(on_cores, (now + kinds[kind][2] * slower * noise, request.place, request))
                taken.append(kind)
        assert len(on_cores) <= cores and len(on_engines) <= SLOTS
        costs = [kinds[request.place % len(kinds)][3] for request in on_engines]
        takes = dict(zip(on_engines, durations(costs, lockstep), strict=True))
        ends = [(now + left * takes[request], request.place, request) for request, left in on_engines.items()]
        end, _, finished = min(ends + on_cores[:1])
        on_engines = {r: left - (end - now) / takes[r] for r, left in on_engines.items() if r is not finished}
        if not finished.hardware:
            heapq.heappop(on_cores)
        now = end
        policy.finish(finished, now, measure=True)
        if finished.opening:
            pixels, size = kinds[finished.place % len(kinds)][:2]
            policy.submit(ClipRequest(finished.place, finished.step, Work("h264", pixels, 290, size), mixed, True))
            continue
        done.add(finished.place)
        while done.issuperset(range(len(delivered) * BATCH, (len(delivered) + 1) * BATCH)):
            delivered.append(now)
    return delivered, taken


@pytest.mark.parametrize("lockstep", [True, False])
def test_cores_add_nearly_all_that_they_can(lockstep):
    alone, none = simulate(560, mixed=False, lockstep=lockstep)
    together, taken = simulate(560, lockstep=lockstep)
    # The best split of an endless list gives 1.36 times the engines' rate, or 1.40 in lockstep.
    assert not none and alone[-1] / together[-1] > (1.32 if lockstep else 1.26)
    assert taken.count(0) > 130
    assert together[0] < 1.2 * alone[0]


@pytest.mark.parametrize(
    "machine",
    [{"slower": 4}, {"slower": 0.4}, {"cores": 2}, {"cores": 1}, {"steps": 2}, {"steps": 5}, {"kinds": KINDS[3:]}],
    ids=str,
)
def test_cores_never_slow_the_engines_down(machine):
    assert simulate(240, **machine)[0][-1] < 1.03 * simulate(240, **machine, mixed=False)[0][-1]


def test_what_only_one_kind_can_take_waits_for_it():
    policy, work = ClipRouter(2, 1, 1), Work("av1", 1 << 20, 100, 1 << 20)
    requests = [ClipRequest(i, 0, work, may_use_cores=i < 3, may_use_engines=i >= 3) for i in range(6)]
    for request in requests:
        policy.submit(request)
    assert [(request.place, request.hardware) for request in policy.grant(0)] == [(0, False), (1, False), (3, True)]
    policy.finish(requests[0], 1, measure=True)
    assert policy.grant(1) == [requests[2]]


def test_sources_are_opened_widely_only_while_engines_lack_work():
    policy = ClipRouter(16, 2, 4)
    opens = [ClipRequest(place, 0, opening=True) for place in range(20)]
    for request in opens:
        policy.submit(request)
    assert policy.grant(0) == opens[:6]
    for request in opens[:6]:
        policy.finish(request, 1, measure=True)
        policy.submit(ClipRequest(request.place, 0, Work("h264", 1 << 21, 100, 1 << 20), False, True))
    policy.grant(1)
    for request in opens[6:12]:
        policy.finish(request, 2, measure=True)
    assert policy.grant(2) == opens[12:14]


def test_a_few_large_clips_share_all_the_cores():
    policy = ClipRouter(16)
    for place in range(2):
        policy.submit(ClipRequest(place, place, Work("h264", 1 << 21, 9000, 1 << 28), among=2))
    assert [request.threads for request in policy.grant(0)] == [8, 8]
