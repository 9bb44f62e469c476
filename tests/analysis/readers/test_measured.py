"""Real files from each vendor, against their checked values and against other programs' readings of them."""

import json
import shutil
import struct
from pathlib import Path

import nmrglue
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from analysis.errors import DataError
from analysis.processing import read_spectrum, to_spectrum
from analysis.readers import read_signal
from tests.analysis.readers.synthetic import find_tallest_ppm


@pytest.fixture(scope="module")
def measured(nmr_data):
    """Each set's entry in the manifest, and its signal."""
    entries = json.loads((nmr_data / "MANIFEST.json").read_text(encoding="utf-8"))
    paths = [nmr_data / entry["path"] / ("P0_H.csv" if "csv" in entry["format"] else "") for entry in entries]
    return [(entry, read_signal(path, mhz=62.3750107)) for entry, path in zip(entries, paths, strict=True)]


def copy_data_set(source, target):
    """Copy a set's own files, without their permissions."""
    for file in filter(Path.is_file, source.iterdir()):
        shutil.copyfile(file, target / file.name)
    return target


def test_every_set_has_its_stated_parameters(measured):
    assert len(measured) >= 35
    for entry, signal in measured:
        assert signal.samples.shape == (entry["rows"], entry["points"]), signal
        assert signal.scan_count == entry["scans"], signal
        assert signal.isotope == entry["nucleus"] or "csv" in entry["format"], signal
        assert signal.spectral_width_hz == approx(entry["sweep_hz"], rel=1e-4), signal
        assert signal.mhz == approx(entry["mhz"], rel=2e-4), signal
        if delays_s := entry["known"].get("delays_s"):
            assert signal.series_s == approx(delays_s), signal


def test_every_set_has_its_tallest_line_at_the_known_shift(measured):
    for entry, signal in measured:
        known = entry["known"]
        if (ppm := known.get("tallest_ppm")) is not None:
            assert to_spectrum(signal).tallest_ppm == approx(ppm, abs=0.01), signal
        if ppm := known.get("tallest_magnitude_ppm") or known.get("tallest_magnitude_ppm_first_row"):
            assert find_tallest_ppm(signal) == approx(ppm, abs=0.3 if entry["format"] == "nmrpipe" else 0.01), signal
        if hz := known.get("tallest_abs_offset_hz"):
            assert abs(to_spectrum(signal).tallest_ppm) * signal.mhz == approx(hz, abs=5), signal


@pytest.mark.parametrize(
    ("path", "lines_ppm"),
    [
        ("varian/cdcl3_13c.fid", [77.217, 77.004, 76.79]),
        ("bruker/gaba_13c", [184.359, 42.152, 37.179, 26.448]),
        ("jcamp/qmagnetics_ibuprofen", [-13.382]),
    ],
)
def test_known_lines(nmr_data, path, lines_ppm):
    signal = read_signal(nmr_data / path)
    for ppm in lines_ppm:
        assert to_spectrum(signal, range_ppm=(ppm - 0.1, ppm + 0.1)).tallest_ppm == approx(ppm, abs=0.01)


def test_nutation_pulses(nmr_data):
    assert read_signal(nmr_data / "bruker/nutation_19f").series_s == approx(125e-6 * np.arange(1, 17))


def test_bruker_spectra_match_the_vendors(measured):
    signals = [signal for entry, signal in measured if entry["has_vendor_spectrum"]]
    assert len(signals) == 8
    for signal in signals:
        ours, theirs = to_spectrum(signal).values.real, nmrglue.bruker.read_pdata(f"{signal.source}/pdata/1")[1]
        ours = np.roll(ours[::-1], 1)
        if "gaba" in signal.source:  # The vendor corrected this one's baseline.
            ours, theirs = (
                (blocks - np.median(blocks, axis=1, keepdims=True)).ravel()
                for blocks in (ours.reshape(128, -1), theirs.reshape(128, -1))
            )
        assert np.corrcoef(ours, theirs)[0, 1] > 0.999, signal
        assert ours.max() == approx(theirs.max(), rel=0.02), signal


def compute_correlation(first, second):
    return np.corrcoef(np.interp(second.ppm, first.ppm, first.values.real), second.values.real)[0, 1]


def test_a_directory_with_only_the_processed_spectrum(nmr_data, tmp_path):
    directory = nmr_data / "bruker/strychnine_1h"
    assert (
        compute_correlation(read_spectrum(directory), read_spectrum(copy_data_set(directory / "pdata/1", tmp_path)))
        > 0.999
    )


def test_jeol_matches_mnovas_spectrum_and_nmrglues_samples(nmr_data):
    path = nmr_data / "jeol/rutin_1h/rutin.jdf"
    broadened = read_spectrum(path, broadening_hz=1)  # Mnova's lines are that much wider.
    assert compute_correlation(broadened, read_spectrum(nmr_data / "jcamp/mnova_rutin")) > 0.99
    assert np.array_equal(read_signal(path).samples[0], 128 * nmrglue.jeol.read(path)[1])


def test_varians_stored_phases_give_absorption(nmr_data):
    spectrum = read_spectrum(nmr_data / "varian/cdcl3_1h.fid")
    assert spectrum.phase_from == "file"
    assert spectrum.values.real.min() > -0.01 * spectrum.values.real.max()


def test_oxfords_missing_points_are_restored(nmr_data):
    real = read_spectrum(nmr_data / "jcamp/oxford_ethyl_crotonate").values.real
    assert real.min() > -0.01 * real.max()


@pytest.mark.parametrize(
    ("first", "second"),
    [("bruker/aspirin_1h", "jcamp/bruker_aspirin"), ("spinsolve/wet_80mhz", "spinsolve/wet_80mhz/nmr_fid.dx")],
)
def test_one_fid_in_two_formats(nmr_data, first, second):
    one, other = read_signal(nmr_data / first), read_signal(nmr_data / second)
    np.testing.assert_allclose(one.samples, other.samples, atol=0.01)
    assert (one.carrier_ppm, one.group_delay_points) == approx((other.carrier_ppm, other.group_delay_points), abs=1e-3)


def test_prospas_other_files(nmr_data):
    assert find_tallest_ppm(read_signal(nmr_data / "spinsolve/wet_80mhz/spectrum.1d")) == approx(2.7046, abs=0.002)
    steps = read_signal(nmr_data / "prospa/water_phase_cycled/data.2d")
    turns = steps.samples @ steps.samples[0].conj()
    assert turns / abs(turns) == approx([1, 1j, -1, -1j], abs=0.1)
    assert steps.scan_count == 1


def test_a_prospa_series(nmr_data, tmp_path):
    directory = copy_data_set(nmr_data / "prospa/water_phase_cycled", tmp_path)
    with (directory / "acqu.par").open("ab") as file:
        file.write(b'\nnote = "5 \xb5l"\n\nnrSteps = 4\nminDelay = 1\nmaxDelay = 1000\ndelaySpacing = "log"\n')
    assert read_signal(directory).series_s == approx((0.001, 0.01, 0.1, 1))


def test_a_varian_array(nmr_data, tmp_path):
    directory = copy_data_set(nmr_data / "varian/kinetics_31p_array.fid", tmp_path)
    procpar = (directory / "procpar").read_bytes().replace(b'1 "nt"', b'1 "tau"').replace(b"\n", b"\r\n\r\n")
    delays = " ".join(map(str, range(24)))
    (directory / "procpar").write_bytes(procpar + f"tau 3 1 14 14 14 2 1 8192 1 64\n24 {delays}\n0\n".encode())
    signal = read_signal(directory)
    assert signal.series_s == approx(range(24))
    assert np.array_equal(signal.samples.conj(), nmrglue.varian.read_fid(directory / "fid", as_2d=True)[1])


def test_a_jeol_series_in_tiles(nmr_data, tmp_path):
    raw = bytearray((nmr_data / "jeol/chloroform_1h/chloroform.jdf").read_bytes())
    raw[12:15], raw[25], raw[34:36] = (2, 0xC0, 2), 1, (0x11, 28)  # Two dimensions, the second real and in ms.
    for offset, form, *values in [(176, ">2I", 512, 32), (240, ">2I", 511, 4), (280, ">d", 10), (344, ">d", 50)]:
        struct.pack_into(form, raw, offset, *values)
    (tmp_path / "a.jdf").write_bytes(raw)
    signal = read_signal(tmp_path / "a.jdf")
    assert np.array_equal(signal.samples, nmrglue.jeol.read(tmp_path / "a.jdf")[1][:5])
    assert signal.series_s == approx((0.01, 0.02, 0.03, 0.04, 0.05))


@pytest.mark.parametrize("real_only", [False, True])
def test_an_nmrpipe_spectrum_in_either_byte_order(nmr_data, tmp_path, real_only):
    fid = nmr_data / "nmrpipe/fid_1d/test.fid"
    header, values = nmrglue.pipe_proc.ft(*nmrglue.pipe_proc.zf(*nmrglue.pipe.read(str(fid)), zf=2))
    header, values = nmrglue.pipe_proc.di(header, values) if real_only else (header, values)
    nmrglue.pipe.write(str(tmp_path / "a.ft1"), header, values)
    np.fromfile(tmp_path / "a.ft1", "f4").byteswap().tofile(tmp_path / "b.ft1")
    expected_ppm = nmrglue.pipe.make_uc(header, values).ppm(np.abs(values.real).argmax())
    for name in ("a.ft1", "b.ft1"):
        assert read_spectrum(tmp_path / name).tallest_ppm == approx(expected_ppm, abs=1e-3)


@pytest.mark.parametrize(
    "path",
    [
        "varian/cdcl3_1h.fid/fid",
        "varian/cdcl3_1h.fid/procpar",
        "prospa/water_phase_cycled/data.1d",
        "prospa/water_phase_cycled/acqu.par",
        "jcamp/nanalysis_ibuprofen/fid.jdx",
        "jeol/chloroform_1h/chloroform.jdf",
        "tecmag/t1_series/T1.tnt",
        "nmrpipe/fid_1d/test.fid",
    ],
)
@given(
    edits=st.lists(st.tuples(st.integers(0, 400), st.binary(min_size=4, max_size=4) | st.just(b"\x7f\xff\xff\x7f"))),
    length=st.none() | st.integers(0, 20_000),
)
def test_a_corrupt_file_is_read_or_refused_by_name(nmr_data, tmp_path_factory, path, edits, length):
    directory = copy_data_set((nmr_data / path).parent, tmp_path_factory.mktemp("set"))
    raw = bytearray((nmr_data / path).read_bytes())
    for word, replacement in edits:
        raw[4 * word : 4 * word + 4] = replacement
    (directory / Path(path).name).write_bytes(raw[:length])
    try:
        assert np.isfinite(read_signal(directory).samples).all()
    except DataError as error:
        assert str(error).startswith(str(directory))
