"""Tone mapping in float64, written from ITU-R BT.2100, BT.2390 and BT.1886."""

import numpy as np

PQ, HLG = 16, 18
M1, M2, C1, C2, C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
# The chromaticities of red, green and blue, by H.273 code.
PRIMARIES = {
    1: [(0.64, 0.33), (0.3, 0.6), (0.15, 0.06)],
    9: [(0.708, 0.292), (0.17, 0.797), (0.131, 0.046)],
    12: [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)],
}


def to_xyz(primaries):
    *colours, white = (np.array([x / y, 1, (1 - x - y) / y]) for x, y in [*PRIMARIES[primaries], (0.3127, 0.329)])
    return np.transpose(colours) * np.linalg.solve(np.transpose(colours), white)


def pq_signal(nits):
    y = (nits / 10000) ** M1
    return ((C1 + C2 * y) / (1 + C3 * y)) ** M2


def pq_light(signal):
    e = signal ** (1 / M2)
    return 10000 * (np.maximum(e - C1, 0) / (C2 - C3 * e)) ** (1 / M1)


def hlg_light(signal):
    a = 0.17883277
    b, c = 1 - 4 * a, 0.5 - a * np.log(4 * a)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return 1000 * (scene @ [0.2627, 0.678, 0.0593])[..., None] ** 0.2 * scene


def eetf(nits, source=1000, target=203):
    e, top = np.minimum(pq_signal(nits) / pq_signal(source), 1), pq_signal(target) / pq_signal(source)
    knee = 1.5 * top - 0.5
    t = (e - knee) / (1 - knee)
    spline = (2 * t**3 - 3 * t**2 + 1) * knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 * t**2 - 2 * t**3) * top
    return pq_light(np.where(e < knee, e, spline) * pq_signal(source))


def tone_mapped(signal, transfer, primaries=9):
    """R'G'B' from 0 to 1, in and out."""
    light = (pq_light if transfer == PQ else hlg_light)(signal)
    light = np.maximum(light @ np.linalg.solve(to_xyz(1), to_xyz(primaries)).T, 0)
    largest = np.maximum(light.max(-1, keepdims=True), 1e-12)
    return (light * eetf(largest) / largest / 203) ** (1 / 2.4)
