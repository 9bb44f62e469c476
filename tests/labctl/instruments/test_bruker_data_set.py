"""The data sets that labctl writes, opened with nmrglue's own reader."""

import nmrglue
import numpy as np
import pytest

from labctl.instruments.bruker_data_set import write_data_set
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.instruments.virtual import VirtualInstrument
from tests.labctl.instruments.samples import FORMATE, make_thermal
from tests.labctl.instruments.topspin.console import serve_console
from tests.labctl.instruments.visa.bench import connect_bench


@pytest.mark.parametrize("version", [(3, 6, 2), (4, 3, 0)])
def test_nmrglue_reads_the_samples_and_the_version(tmp_path, version):
    fid = np.random.default_rng(0).normal(0, 1e4, 512).view(complex)
    parameters = {"NUC1": "31P", "BF1": 81.0, "O1": 900, "SWH": 2000, "NS": 4, "RG": 32, "P 3": 12.5}
    write_data_set(tmp_path, fid, parameters, group_delay_points=0, simulated=False, version=version)
    header, samples = nmrglue.bruker.read(str(tmp_path), read_pulseprogram=False)
    assert samples * 2.0 ** header["acqus"]["NC"] == pytest.approx(fid, abs=1e-3)
    assert header["acqus"]["_coreheader"][0].split()[-1] == ".".join(map(str, version))
    assert (header["acqus"]["P"][3], header["procs"]["SF"], header["procs"]["AXNUC"]) == (12.5, 81.0, "31P")


@pytest.mark.filterwarnings("ignore:Error reading the pulse program")  # A bench has none; TopSpin 4.3 has it in lists/.
@pytest.mark.parametrize("source", ["virtual", "visa", "4.3", "3.6"])
def test_nmrglue_finds_the_lines_of_every_back_end_at_their_shifts(tmp_path, source):
    if source == "virtual":
        virtual, directory = VirtualInstrument(), tmp_path
        driver = VirtualSpectrometer(virtual, FORMATE, 0)
        driver.acquire_data_set(make_thermal(), virtual.make_config(FORMATE), directory, lambda: None)
    else:
        with connect_bench(tmp_path) if source == "visa" else serve_console(tmp_path, version=source) as instrument:
            directory = instrument.acquire_data_set(make_thermal())
    header, samples = nmrglue.bruker.read(str(directory))
    spectrum = np.abs(nmrglue.proc_base.fft(nmrglue.bruker.remove_digital_filter(header, samples)))[::-1]
    axis = nmrglue.bruker.guess_udic(header, spectrum)
    ppm = nmrglue.fileiobase.uc_from_udic(axis).ppm_scale()
    lines_ppm = [ppm[is_side][spectrum[is_side].argmax()] for is_side in (ppm < 8.4, ppm > 8.4)]
    assert lines_ppm == pytest.approx([8.4 - 97.5 / 200.13, 8.4 + 97.5 / 200.13], abs=0.01)
    assert (directory / "pdata" / "1" / "proc").is_file()
