"""The mock's SCPI, through plain pyvisa."""

from contextlib import ExitStack

import numpy as np
import pytest
import pyvisa
from hypothesis import given
from hypothesis import strategies as st

from labctl.instruments.mocks.visa import serve_mock_bench
from labctl.instruments.mocks.visa.scpi import MessageUnit, pop_message
from labctl.settings.instruments import load_instrument

ARM = ":TIM:RANG 0.5;POS 0.25;:TRIG:SOUR EXT;SLOP NEG;LEV 1.5;SWE NORM;:STOP;:SING"
READY = ":OUTP:SYNC OFF;:FUNC ARB;:TRIG:SOUR BUS;:BURS:STAT ON;:OUTP ON;:OUTP:SYNC ON"


@pytest.fixture
def devices(tmp_path):
    """The generator, the scope and the mock behind them."""
    with serve_mock_bench(tmp_path) as (path, mock), ExitStack() as stack:
        instrument, manager = load_instrument(path), pyvisa.ResourceManager("@py")
        generator, scope = (
            stack.enter_context(manager.open_resource(device.address, read_termination="\n", timeout=5000))
            for device in (instrument.generator, instrument.scope)
        )
        generator.query("MOCK:TIME?")
        yield generator, scope, mock


def get_error_code(resource, command):
    return int(resource.query(f"{command}\r\nSYST:ERR?").split(",")[0])


def advance_clock(generator, seconds):
    generator.query(f"MOCK:TIME {float(generator.query('MOCK:TIME?')) + seconds};*OPC?")


def record_scan(generator, scope):
    assert get_error_code(scope, ARM) == get_error_code(generator, READY) == 0
    advance_clock(generator, 0.1)
    generator.query("*TRG;*OPC?")
    advance_clock(generator, 1)


@given(st.binary(max_size=40), st.integers(1, 30))
def test_a_block_is_read_by_its_count_however_the_stream_is_cut(block, step):
    block += b'\n;#15"'
    stream = b"sour2:data:arb x,#3%03d" % len(block) + block + b";vol:free?;*OPC?;:OUTP 1\r\n*RST\n"
    buffer, lines = bytearray(), []
    for start in range(0, len(stream), step):
        buffer += stream[start : start + step]
        while (units := pop_message(buffer)) is not None:
            lines.append(units)
    first = [("SOUR2:DATA:ARB", "x,", block), ("SOUR2:DATA:VOL:FREE?", "", None), ("*OPC?", "", None)]
    assert lines == [[*first, ("OUTP", "1", None)], [MessageUnit("*RST", "", None)]]


def test_the_generator_starts_in_its_reset_state_and_takes_every_spelling(devices):
    generator, _, _ = devices
    state = generator.query("form:bord?;:OUTPut1:STATe?;:OUTP:SYNC?;:trigger2:source?;:FUNC:ARB:FILT?;SRAT?")
    assert state == "NORM;0;1;IMM;STEP;+4.000000000000000E+04"
    assert generator.query("SOURce2:FUNCtion:ARBitrary:PTPeak 2;:sour2:volt?;:VOLT?").startswith("+2.0000")
    assert float(generator.query("OUTP2:LOAD INF;:SOUR2:VOLT?")) == 4


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("FUNCT ARB", -113),
        ("NOTHING?", -113),
        ("OUTP3 ON", -114),
        ("VOLT", -109),
        ("TRIG:SOUR NOW", -224),
        ("*TRG", -211),
        ("FUNC:ARB:SRAT 1e9", -222),
        ("FUNC:ARB:SRAT 1e8;FILT OFF", -222),
        ("FUNC:ARB absent", 785),
        ("DATA:ARB:DAC a,1,2,3,4,5,6,7,8;DAC A,1,2,3,4,5,6,7,8", 786),
        ("DATA:ARB:DAC thirteen_long,1,2,3,4,5,6,7,8", 871),
        ("DATA:ARB:DAC a,1,2,3,4,5,6,7,-32768", 881),
        ("DATA:ARB a,0,0,0,0,0,0,0,1.1", 881),
        ("DATA:ARB:DAC a,1,2,3", 882),
    ],
)
def test_the_generator_rejects_what_the_real_one_does(devices, command, code):
    assert get_error_code(devices[0], command) == code


def test_out_of_range_is_clipped_and_the_error_queue_is_bounded(devices):
    generator, _, _ = devices
    assert float(generator.query("VOLT 20\n" * 25 + "VOLT?")) == 10
    codes = [int(generator.query("SYST:ERR?").split(",")[0]) for _ in range(21)]
    assert codes == [-222] * 19 + [-350, 0]


def test_memory_goes_in_blocks_and_a_refused_upload_leaves_the_old_waveform(devices):
    generator, _, mock = devices
    free = int(generator.query("DATA:VOL:FREE?"))
    generator.write_binary_values("DATA:ARB:DAC old,", [1] * 129, datatype="h")
    assert int(generator.query("FUNC:ARB old;:DATA:VOL:FREE?")) == free - 256
    assert set(mock.generator.memory[1]["OLD"].codes) == {256}  # The byte order was forgotten.
    generator.write_binary_values("DATA:ARB:DAC new,", np.zeros(free), datatype="h")
    assert get_error_code(generator, "FUNC:ARB new") == 781
    assert generator.query("FUNC:ARB?;ARB:POIN?") == '"OLD";+129'


def test_an_output_switched_on_after_a_reset_runs_free(devices):
    generator, _, mock = devices
    assert get_error_code(generator, READY) == 0
    assert not mock.sent_continuous_rf
    assert get_error_code(generator, "*RST;:OUTP ON") == 0
    assert mock.sent_continuous_rf


def test_the_scope_loses_an_early_trigger_and_clears_its_events_on_reading(devices):
    generator, scope, _ = devices
    assert get_error_code(generator, READY) == 0
    assert scope.query(f"{ARM};:AER?") == "+0"
    generator.query("*TRG;*OPC?")
    advance_clock(generator, 1)
    assert scope.query(":AER?;:AER?;:TER?;:OPER:COND?;:WAV:POIN?") == "+1;+0;+0;+8;+0"
    assert get_error_code(scope, ":WAV:PRE?") == 109
    generator.query("*TRG;*OPC?")
    assert scope.query(":TER?;:TER?;:OPER:COND?") == "+1;+0;+8"
    advance_clock(generator, 1)
    assert scope.query(":OPER:COND?") == "+0"


def test_auto_sweep_triggers_by_itself_and_digitize_blocks(devices):
    generator, scope, _ = devices
    assert get_error_code(scope, ":SING") == 0
    advance_clock(generator, 1)
    assert scope.query(":OPER:COND?;:TER?") == "+0;+0"
    scope.timeout = 100
    with pytest.raises(pyvisa.VisaIOError):
        scope.query(":DIG\n*OPC?")
    advance_clock(generator, 1)
    scope.timeout = 5000
    assert scope.read() == "1"


def test_the_scope_honours_points_mode_format_sign_and_byte_order(devices):
    generator, scope, _ = devices
    record_scan(generator, scope)
    assert int(scope.query(":WAV:POIN?")) <= 1000
    assert int(scope.query(":WAV:POIN 100000;POIN?")) <= 62_500
    assert get_error_code(scope, ":WAV:POIN 99") == -222
    assert scope.query(":WAV:POIN MAX;POIN?;POIN:MODE?") == "+156250;MAX"
    unsigned = scope.query_binary_values(":WAV:POIN 500;DATA?", datatype="B", container=np.array).astype(int)
    words = scope.query_binary_values(":WAV:FORM WORD;DATA?", datatype="H", is_big_endian=True)
    signed = scope.query_binary_values(":WAV:BYT LSBF;UNS 0;DATA?", datatype="h")
    assert words == list(unsigned * 256)
    assert signed == list((unsigned - 128) * 256)
