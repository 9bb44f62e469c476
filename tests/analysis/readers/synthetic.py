"""Small data sets, written here by the formats' rules."""

import numpy as np

SPECTRAL_WIDTH_HZ, MHZ = 2000.0, 500.0


def make_fid(lines=((300.0, 1.0),), point_count=512, group_delay_points=0.0, width_hz=8.0):
    """Return a FID of (offset in Hz, amplitude) lines."""
    time_s = (np.arange(point_count) - group_delay_points) / SPECTRAL_WIDTH_HZ
    waves = sum(amplitude * np.exp((2j * np.pi * hz - np.pi * width_hz) * time_s) for hz, amplitude in lines)
    return waves * (time_s >= 0)


def format_parameters(values):
    return "##TITLE= Parameter file\n" + "".join(f"##${name}= {value}\n" for name, value in values.items()) + "##END=\n"


def write_bruker_data_set(directory, rows=None, *, dtype="<i4", procs=None, **acqus):
    """Write a `fid`, or for several rows a `ser`, with its carrier index 4 ppm."""
    rows = np.atleast_2d(np.round(1e6 * make_fid()) if rows is None else rows).astype(complex)
    values = {
        "BF1": MHZ,
        "BYTORDA": int(dtype[0] == ">"),
        "D": "(0..7)\n0 1 0 0\n0 0 0 0",
        "DTYPA": 2 * (dtype[1] == "f"),
        "NS": 4,
        "NUC1": "<1H>",
        "SFO1": MHZ * (1 + 4e-6),
        "SW_h": SPECTRAL_WIDTH_HZ,
        "TD": 2 * rows.shape[1],
    }
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "acqus").write_text(format_parameters(values | acqus))
    blocks = [row.view(float).astype(dtype).tobytes() for row in rows]
    (directory / ("ser" if len(rows) > 1 else "fid")).write_bytes(b"".join(b + bytes(-len(b) % 1024) for b in blocks))
    if len(rows) > 1:
        (directory / "acqu2s").write_text(format_parameters({"TD": len(rows)}))
    if procs:
        (directory / "pdata" / "1").mkdir(parents=True)
        (directory / "pdata" / "1" / "procs").write_text(format_parameters(procs))
    return directory


def find_tallest_ppm(signal, row=0):
    """Return the shift of the tallest point, by the convention that `Signal` states."""
    samples = signal.samples[row]
    values = np.fft.fftshift(np.fft.fft(samples, 4 * len(samples))) if signal.domain == "time" else samples
    return signal.compute_ppm((np.abs(values).argmax() - len(values) // 2) * signal.spectral_width_hz / len(values))
