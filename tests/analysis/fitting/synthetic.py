"""Multiplets with known answers, and the Cramér–Rao bound, written without the fit's own code."""

import itertools

import numpy as np

from analysis.signal import Signal

# Functions of time that multiply every line.
LINE_SHAPES = {
    "shoulder": lambda t: 0.7 + 0.3 * np.exp((4j * np.pi - 3) * t),
    "z2 shim": lambda t: np.exp(2j * np.pi * np.outer(t, 5 * np.linspace(-1, 1, 21) ** 2)).mean(axis=1),
    "drift": lambda t: np.exp(8j * np.pi * t**2),
    "split": lambda t: 0.55 + 0.45 * np.exp(2j * np.pi * 12 * t),
    "gaussian": lambda t: np.exp(-((10 * t) ** 2)),
}


def compute_doublet(time_s, left=1.0, right=1.0, center_hz=30.0, j_hz=195.0, width_hz=2.4, phase=0.7):
    lines = left * np.exp(1j * np.pi * j_hz * time_s) + right * np.exp(-1j * np.pi * j_hz * time_s)
    return lines * np.exp(1j * phase + (2j * center_hz - width_hz) * np.pi * time_s)


def make_signal(
    seed=0,
    noise=0.01,
    point_count=4096,
    spectral_width_hz=2000.0,
    group_delay_points=0.0,
    scan_count=1,
    dead_time_s=0.0,
    envelope=None,
    others=(),
    **doublet,
):
    """Return a doublet's FID. `others` are more lines, each (area, offset_hz, width_hz); `envelope` shapes them."""
    time_s = (np.arange(point_count) - group_delay_points) / spectral_width_hz + dead_time_s
    clean = compute_doublet(time_s, **doublet)
    for area, offset_hz, width_hz in others:
        clean += area * np.exp((2j * offset_hz - width_hz) * np.pi * time_s)
    clean *= (time_s >= 0) * (envelope(time_s) if envelope else 1)
    unit_noise = np.random.default_rng(seed).normal(size=2 * point_count).view(complex)
    samples = scan_count * clean + noise * np.sqrt(scan_count) * unit_noise
    return Signal(
        "synthetic", samples[None], "time", spectral_width_hz, 500.0, 8.0, group_delay_points, scan_count=scan_count
    )


def list_offsets_hz(couplings_hz):
    """Return a multiplet's lines in binary order of the coupled spins' states."""
    return np.array([np.dot(s, couplings_hz) / 2 for s in itertools.product((-1, 1), repeat=len(couplings_hz))])


def make_lines_signal(offsets_hz, areas, width_hz=1.0, others=(), **options):
    """Return the FID of lines of one width, with the `options` of `make_signal`."""
    lines = [(area, offset_hz, width_hz) for area, offset_hz in zip(areas, offsets_hz, strict=True)]
    return make_signal(left=0, right=0, others=[*lines, *others], **options)


def compute_noise(sigmas, width_hz=2.4, spectral_width_hz=2000.0):
    """Return the noise in which a line of area 1 and known shape is `sigmas` standard errors high."""
    return np.sqrt(spectral_width_hz / (2 * np.pi * width_hz)) / sigmas


def compute_j_bound(noise, point_count=4096, spectral_width_hz=2000.0, **doublet):
    """Return the Cramér–Rao bound on J when both areas, the centre, the width and one phase are unknown too."""
    truth = {"j_hz": 195.0, "left": 1.0, "right": 1.0, "center_hz": 30.0, "width_hz": 2.4, "phase": 0.7} | doublet
    time_s = np.arange(point_count) / spectral_width_hz
    shifted = [compute_doublet(time_s, **truth | {name: value + 1e-6}) for name, value in truth.items()]
    jacobian = (np.array(shifted) - compute_doublet(time_s, **truth)) / 1e-6
    return noise * np.sqrt(np.linalg.inv((jacobian @ jacobian.conj().T).real)[0, 0])
