"""The wire format: a magic number, a length, and a proto3 message that holds JSON or a chart."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAGIC = bytes.fromhex("cafebabe")
HEADER = struct.Struct(">4sI")
MAX_BODY_BYTES = 16 * 2**20
VARINT, FIXED_64, LENGTH_DELIMITED, FIXED_32 = 0, 1, 2, 5  # Protobuf's wire types.
FIXED_SIZES = {FIXED_64: 8, FIXED_32: 4}
# Field numbers.
METADATA, MESSAGE_ID, CHART, JSON_TEXT = 1, 2, 33, 44
SEQUENCE_NUMBER, TIME_MS, ACCOUNT, SESSION_ID = 1, 2, 4, 5
CHART_LABELS = {1: "task_id", 2: "group", 3: "name", 4: "path", 5: "qubit", 6: "step"}
POINT, POINT_X, POINT_Y = 7, 1, 2


@dataclass(frozen=True, eq=False)
class Chart:
    """One curve of a task. `path` is the channel's number as text, and `points` is points × (x, y)."""

    points: NDArray[np.float32]
    task_id: str = ""
    group: str = ""
    name: str = ""
    path: str = ""
    qubit: str = ""
    step: str = ""


@dataclass(frozen=True)
class Frame:
    """One message. It carries `chart` if there is one, and otherwise `content` as JSON."""

    message_id: str
    content: dict[str, Any] = field(default_factory=dict, repr=False)  # A login's holds the password.
    chart: Chart | None = None
    sequence_number: int = 0
    time_ms: int = 0
    account: str = ""
    session_id: str = field(default="", repr=False)


def encode_frame(frame: Frame) -> bytes:
    """Return the bytes of `frame`, header included."""
    metadata = _encode_fields(
        {
            SEQUENCE_NUMBER: frame.sequence_number,
            TIME_MS: frame.time_ms,
            ACCOUNT: frame.account,
            SESSION_ID: frame.session_id,
        }
    )
    payload = {CHART: _encode_chart(frame.chart)} if frame.chart else {JSON_TEXT: json.dumps(frame.content)}
    body = _encode_fields({METADATA: metadata, MESSAGE_ID: frame.message_id, **payload})
    return HEADER.pack(MAGIC, len(body)) + body


def pop_frame(buffer: bytearray) -> Frame | None:
    """Remove the first frame from `buffer` and return it, or None while it is incomplete.

    Raises `ValueError` if `buffer` does not begin with a valid frame.
    """
    if len(buffer) < HEADER.size:
        return None
    magic, byte_count = HEADER.unpack_from(buffer)
    if magic != MAGIC:
        raise ValueError(f"a frame begins with {magic.hex(' ')}; expected {MAGIC.hex(' ')}")
    if byte_count > MAX_BODY_BYTES:
        raise ValueError(f"a frame declares {byte_count:,} bytes; the maximum is {MAX_BODY_BYTES:,}")
    if len(buffer) < (end := HEADER.size + byte_count):
        return None
    body = bytes(buffer[HEADER.size : end])
    del buffer[:end]
    try:
        return _decode_body(body)
    except (AttributeError, IndexError, TypeError, RecursionError) as error:
        raise ValueError(f"a frame of {byte_count} bytes is malformed ({error})") from None


def _decode_body(body: bytes) -> Frame:
    fields = dict(_iterate_fields(body))
    metadata = dict(_iterate_fields(fields.get(METADATA, b"")))
    content = json.loads(fields.get(JSON_TEXT) or "{}")
    if not isinstance(content, dict):
        raise ValueError(f"a frame holds a JSON {type(content).__name__}; expected an object")
    return Frame(
        fields.get(MESSAGE_ID, b"").decode(),
        content,
        _decode_chart(fields[CHART]) if CHART in fields else None,
        int(metadata.get(SEQUENCE_NUMBER, 0)),
        int(metadata.get(TIME_MS, 0)),
        metadata.get(ACCOUNT, b"").decode(),
        metadata.get(SESSION_ID, b"").decode(),
    )


def _decode_chart(message: bytes) -> Chart:
    labels, coordinates, zero = {}, bytearray(), bytes(4)
    for number, value in _iterate_fields(message):
        if number == POINT:
            point = dict(_iterate_fields(value))  # Proto3 omits a coordinate that is zero.
            coordinates += point.get(POINT_X, zero) + point.get(POINT_Y, zero)
        elif number in CHART_LABELS:
            labels[CHART_LABELS[number]] = value.decode()
    return Chart(np.frombuffer(coordinates, "<f4").reshape(-1, 2), **labels)


def _encode_chart(chart: Chart) -> bytes:
    point = struct.Struct("<BBBfBf")
    point_tag, x_tag, y_tag = POINT << 3 | LENGTH_DELIMITED, POINT_X << 3 | FIXED_32, POINT_Y << 3 | FIXED_32
    points = (point.pack(point_tag, point.size - 2, x_tag, x, y_tag, y) for x, y in chart.points.tolist())
    return _encode_fields({number: getattr(chart, name) for number, name in CHART_LABELS.items()}) + b"".join(points)


def _encode_fields(fields: dict[int, Any]) -> bytes:
    """Return the message whose `fields` are integers, text or bytes, by field number."""
    message = b""
    for number, value in fields.items():
        if isinstance(value, int):
            message += _encode_varint(number << 3 | VARINT) + _encode_varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            message += _encode_varint(number << 3 | LENGTH_DELIMITED) + _encode_varint(len(data)) + data
    return message


def _iterate_fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Yield each field's number and value, which is an integer for a varint and otherwise bytes."""
    index = 0
    while index < len(message):
        tag, index = _decode_varint(message, index)
        number, wire_type = tag >> 3, tag & 7
        if wire_type in FIXED_SIZES:
            size = FIXED_SIZES[wire_type]
        elif wire_type in (VARINT, LENGTH_DELIMITED):
            size, index = _decode_varint(message, index)
        else:
            raise ValueError(f"field {number} has the unknown wire type {wire_type}")
        if wire_type == VARINT:
            yield number, size
        elif index + size > len(message):
            raise ValueError(f"field {number} declares {size} bytes, but {len(message) - index} remain")
        else:
            yield number, message[index : index + size]
            index += size


def _encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)


def _decode_varint(message: bytes, index: int) -> tuple[int, int]:
    """Return the varint at `index` of `message`, and the index after it."""
    value = shift = 0
    while (byte := message[index]) >= 0x80:
        if shift >= 63:
            raise ValueError("a varint is longer than 64 bits")
        value, shift, index = value | (byte & 0x7F) << shift, shift + 7, index + 1
    return value | byte << shift, index + 1
