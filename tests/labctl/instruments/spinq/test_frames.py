"""The wire format, against bytes written out from the protobuf encoding rules."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labctl.instruments.spinq.frames import Chart, Frame, encode_frame, pop_frame


def add_header(body):
    return bytearray(b"\xca\xfe\xba\xbe" + len(body).to_bytes(4, "big") + body)


def test_a_request_has_the_documented_bytes():
    frame = Frame("heartbeat_req", sequence_number=300, time_ms=1, account="a", session_id="s")
    metadata = b"\x08\xac\x02\x10\x01\x22\x01a\x2a\x01s"
    assert encode_frame(frame) == add_header(b"\x0a\x0b" + metadata + b"\x12\x0dheartbeat_req" + b"\xe2\x02\x02{}")


def test_a_chart_may_omit_zeros_and_hold_unknown_fields():
    two, three = struct.pack("<f", 2), struct.pack("<f", 3)
    chart = b"\x1a\x05fidRe" + b"\x3a\x00" + b"\x3a\x05\x15" + three + b"\x3a\x05\x0d" + two + b"\x48\x07"
    decoded = pop_frame(add_header(b"\x18\x02" + b"\x8a\x02" + bytes([len(chart)]) + chart)).chart
    assert (decoded.name, decoded.path, decoded.points.tolist()) == ("fidRe", "", [[0, 0], [0, 3], [2, 0]])


@given(st.text(), st.integers(0, 2**63 - 1), st.integers(1, 200))
def test_frames_are_recovered_from_reads_of_any_size(text, number, read_size):
    points = np.arange(40, dtype=np.float32).reshape(20, 2)
    first = Frame("message", {"text": text}, sequence_number=number, account=text)
    stream = encode_frame(first) + encode_frame(Frame("chart", chart=Chart(points, name=text)))
    buffer, frames = bytearray(), []
    for start in range(0, len(stream), read_size):
        buffer.extend(stream[start : start + read_size])
        frames += iter(lambda: pop_frame(buffer), None)
    assert (frames[0], frames[1].chart.name, len(frames), buffer) == (first, text, 2, b"")
    assert np.array_equal(frames[1].chart.points, points)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"HTTP/1.1 400", "begins with 48 54 54 50"),
        (b"\xca\xfe\xba\xbe\xff\xff\xff\xff", "the maximum is 16,777,216"),
        (add_header(b"\x12\x09ab"), "declares 9 bytes, but 2 remain"),
        (add_header(b"\x10\x01"), "malformed"),
        (add_header(b"\xe2\x02\x02[]"), "JSON list"),
        (add_header(b"\xff" * 20), "longer than 64 bits"),
    ],
)
def test_an_invalid_frame_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        pop_frame(bytearray(data))
