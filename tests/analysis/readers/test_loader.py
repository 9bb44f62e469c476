import io
import os
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.readers import MissingFrequency, Unreadable, files, read_signal, read_signals
from analysis.readers.parameters import parse_isotope
from tests.analysis.readers.synthetic import find_tallest_ppm, make_fid, write_bruker_data_set


def test_a_directory_a_file_in_it_and_a_zip_are_one_set(tmp_path):
    directory = write_bruker_data_set(tmp_path / "sample" / "1", procs={"SF": 500.001})
    zipped = shutil.make_archive(tmp_path / "packed", "zip", directory.parent)
    expected = read_signal(directory)
    for path in [directory / "fid", directory / "acqus", directory / "pdata" / "1" / "procs", directory.parent, zipped]:
        signal = read_signal(path)
        assert np.array_equal(signal.samples, expected.samples)
        assert signal.mhz == 500.001
        assert signal.source.startswith(str(tmp_path))


@pytest.mark.parametrize("zipped", [False, True])
def test_a_batch_runs_in_natural_order_and_continues_after_an_unreadable_set(tmp_path, zipped):
    for number in (1, 2, 10):
        write_bruker_data_set(tmp_path / "sets" / str(number), NS=number)
    (tmp_path / "sets" / "2" / "fid").write_bytes(b"short")
    path = shutil.make_archive(tmp_path / "sets", "zip", tmp_path / "sets") if zipped else tmp_path / "sets"
    steps = []
    first, bad, last, absent = read_signals([path, tmp_path / "absent"], progress=lambda *step: steps.append(step))
    assert (first.scan_count, last.scan_count) == (1, 10)
    assert str(bad.error).startswith(bad.source) and bad.source.startswith(str(path))
    assert isinstance(absent, Unreadable)
    assert steps[1:] == [(1, 4), (2, 4), (3, 4), (4, 4)]
    with pytest.raises(DataError, match="holds 3 data sets"):
        read_signal(path)
    assert read_signal(f"{path}/10").scan_count == 10


def test_an_error_keeps_its_type_inside_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("b.csv", "".join(f"{5 + i},{i % 3}\n" for i in range(20)))
    with pytest.raises(MissingFrequency, match=r"a\.zip.b\.csv"):
        read_signal(tmp_path / "a.zip")


def test_a_cyclic_link_is_not_followed(tmp_path):
    write_bruker_data_set(tmp_path / "1")
    try:
        (tmp_path / "again").symlink_to(tmp_path, target_is_directory=True)
    except OSError:
        pytest.skip("this account cannot make links")
    assert len(list(read_signals(tmp_path))) == 1


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("../fid", 1, "outside"), ("..\\fid", 1, "outside"), ("C:/fid", 1, "outside"), ("fid", 65 * 2**20, "expands to")],
)
def test_unsafe_zips_are_refused(tmp_path, name, size, message):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    with pytest.raises(DataError, match=f"a.zip: .*{message}"):
        read_signal(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["a.csv", "a.jdx", "a.jdf", "a.tnt", "a.ft1", "a.zip", "a.bin", "acqus", "procpar"])
def test_random_bytes_are_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(20_000))
    with pytest.raises(DataError) as refusal:
        read_signal(tmp_path / name, mhz=60)
    assert str(refusal.value).startswith(str(tmp_path))


def test_a_file_above_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.write(b"1,2\n" * 2000)
        file.truncate(files.MAX_TABLE_BYTES + 1)
    with pytest.raises(DataError, match="exceeds the limit of 32 MiB"):
        read_signal(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("1H", ["1H", "^1H", "H1", "Proton", "hydrogen", "HN", "1H{13C}"]),
        ("13C", ["C13", "Carbon13", "carbon-13", "13-C", "C"]),
        ("15N", ["<15N>", "N15", "Nitrogen15", "¹⁵N", "N"]),
        ("19F", ["19f", "F19", "Fluorine19", "F-19", "fluorine"]),
        ("31P", ["^31P", "P31", "Phosphorus31", "Phosphorous", "P"]),
        ("14N", ["N14"]),
        ("25Mg", ["<25Mg>"]),
        (None, ["off", "", "X", "Nitrogen14"]),
    ],
)
def test_an_isotope_has_one_spelling(expected, spellings):
    assert set(map(parse_isotope, spellings)) == {expected}


def test_an_unreadable_directory_is_reported_with_the_system_error(tmp_path, monkeypatch):
    for name in ("1", "2"):
        write_bruker_data_set(tmp_path / name)
    scandir = os.scandir

    def deny_first(path):
        if path == tmp_path / "1":
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_first)
    denied, readable = read_signals(tmp_path)
    assert str(denied.error) == f"{tmp_path / '1'}: Permission denied"
    assert readable.scan_count == 4


def test_an_export_beside_its_fid_is_read_as_itself(tmp_path):
    directory = write_bruker_data_set(tmp_path / "1")
    np.savetxt(directory / "export.txt", np.column_stack([np.linspace(5, 7, 100), np.hanning(100)]))
    (directory / "audita.txt").write_text("##TITLE= Audit trail\n")
    assert read_signal(directory / "export.txt", mhz=500).domain == "frequency"
    assert read_signal(directory / "audita.txt").domain == "time"


def test_one_set_of_a_zip_is_read_without_extracting_the_others(tmp_path):
    write_bruker_data_set(tmp_path / "sets" / "1", NS=7)
    zipped = shutil.make_archive(tmp_path / "sets", "zip", tmp_path / "sets")
    with zipfile.ZipFile(zipped, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("2/ser", bytes(65 * 2**20))
    assert read_signal(f"{zipped}/1").scan_count == 7


def test_file_names_may_have_any_letter_case(tmp_path):
    expected = read_signal(write_bruker_data_set(tmp_path / "1", procs={"SF": 500.001}))
    for path in sorted((tmp_path / "1").rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.upper()))
    for signal in [*read_signals(tmp_path), read_signal(tmp_path / "1" / "FID"), read_signal(tmp_path / "1/PDATA/1")]:
        assert np.array_equal(signal.samples, expected.samples) and signal.mhz == 500.001


@pytest.mark.parametrize("format_name", ["tar", "gztar", "bztar", "xztar", "backslashes"])
def test_other_archives_give_the_same_sets(tmp_path, format_name):
    for number in (1, 2):
        write_bruker_data_set(tmp_path / "sets" / str(number), NS=number, procs={"SF": 500.001})
    if format_name == "backslashes":
        with zipfile.ZipFile(path := tmp_path / "sets.zip", "w") as archive:
            for file in (file for file in (tmp_path / "sets").rglob("*") if file.is_file()):
                archive.writestr("\\".join(file.relative_to(tmp_path / "sets").parts), file.read_bytes())
    else:
        path = shutil.make_archive(tmp_path / "sets", format_name, tmp_path / "sets")
    assert [(signal.scan_count, signal.mhz) for signal in read_signals(path)] == [(1, 500.001), (2, 500.001)]
    assert read_signal(f"{path}/2").scan_count == 2


@pytest.mark.parametrize(
    ("name", "size", "member_type", "message"),
    [
        ("../fid", 1, tarfile.REGTYPE, "outside"),
        ("fid", 0, tarfile.SYMTYPE, "link"),
        ("fid", 65 * 2**20, tarfile.REGTYPE, "expands to"),
    ],
)
def test_unsafe_tars_are_refused(tmp_path, name, size, member_type, message):
    member = tarfile.TarInfo(name)
    member.size, member.type, member.linkname = size, member_type, "acqus"
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.addfile(member, io.BytesIO(bytes(size)))
    with pytest.raises(DataError, match=f"a.tar.gz: .*{message}"):
        read_signal(tmp_path / "a.tar.gz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("results.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("notes.txt", b"shimmed twice", "expected Bruker, Varian"),
        ("paper.pdf", b"%PDF-1.7", "a PDF document; expected Bruker, Varian"),
        ("test.fid", bytes(range(256)), "expected Bruker, Varian"),
    ],
)
def test_a_foreign_file_in_a_data_set_gets_its_own_message(tmp_path, name, content, message):
    (write_bruker_data_set(tmp_path) / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        read_signal(tmp_path / name)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_batch_names_what_it_skips(tmp_path, zipped):
    path = tmp_path / "sets"
    write_bruker_data_set(path / "1", procs={"SF": 500})
    write_bruker_data_set(path / "1" / "repeat")
    (path / "export.txt").write_text("1 2\n")
    path = Path(shutil.make_archive(path, "zip", path)) if zipped else path
    messages = []
    assert len(list(read_signals(path, warn=messages.append))) == 1
    [message] = messages
    assert f"{path / '1' / 'repeat'}, {path / 'export.txt'};" in message and "skipped 2" in message


def test_a_frequency_that_contradicts_the_file_is_reported(tmp_path):
    directory = write_bruker_data_set(tmp_path)
    assert read_signal(directory, mhz=400).notes == ("--mhz 400 is ignored, since the file states 500 MHz",)
    assert read_signal(directory, mhz=500.13).notes == ()


def test_a_spinsolve_t2_series_has_its_times_and_its_missing_rows(tmp_path):
    (tmp_path / "acqu.par").write_text("b1Freq = 80\nbandwidth = 2\nnrSteps = 4\nechoesPerStep = 10\ntecho = 500\n")
    rows = np.outer([3, 2, 1, 0], make_fid()).astype("<c8")
    (tmp_path / "data.2d").write_bytes(b"SORPATAD1.1V" + struct.pack("<5I", 501, 512, 4, 1, 1) + rows.tobytes())
    signal = read_signal(tmp_path)
    assert (signal.series_s, signal.notes) == (approx((0.005, 0.01, 0.015)), ("only 3 of 4 rows were acquired",))


@pytest.mark.parametrize("data_type", ["FID", "SPE"])
def test_simpson_text(tmp_path, data_type):
    values = make_fid() if data_type == "FID" else np.fft.fftshift(np.fft.fft(make_fid()))
    text = f"SIMP\nNP=512\nSW=2000\nREF=500\nTYPE={data_type}\nDATA\n" + "".join(f"{v.real} {v.imag}\n" for v in values)
    (tmp_path / "a.fid").write_text(text + "END\n")
    assert find_tallest_ppm(read_signal(tmp_path / "a.fid", mhz=500, reverse=False)) == approx(1.6, abs=0.005)
    (tmp_path / "a.fid").write_text(text.replace("NP=512", "NP=1024"))
    with pytest.raises(DataError, match="truncated"):
        read_signal(tmp_path / "a.fid", mhz=500, reverse=False)
