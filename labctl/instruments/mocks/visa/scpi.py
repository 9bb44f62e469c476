"""SCPI as instruments parse it: a byte stream, short and long forms, optional nodes, and an error queue."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

_TOKEN = re.compile(rb'[\n;]|#[1-9]|"[^"\n]*"')


class ScpiError(Exception):
    """An entry for the error queue. Its arguments are the code and the text."""


class MessageUnit(NamedTuple):
    """One command or query. Its header has the full path."""

    header: str
    text: str
    block: bytes | None


def pop_message(buffer: bytearray) -> list[MessageUnit] | None:
    """Remove the first line from `buffer` and return its units, or None if it is incomplete."""
    units: list[MessageUnit] = []
    start = position = 0
    path, block, text_end = "", None, None
    while token := _TOKEN.search(buffer, position):
        position = token.end()
        if token[0].startswith(b"#"):
            data_start = position + int(token[0][1:])
            if data_start <= len(buffer) and buffer[position:data_start].isdigit():
                position, text_end = data_start + int(buffer[position:data_start]), token.start()
                if position > len(buffer):
                    return None
                block = bytes(buffer[data_start:position])
        elif not token[0].startswith(b'"'):
            if words := buffer[start : text_end or token.start()].decode("latin-1").split(maxsplit=1):
                header = words[0].upper()
                if not header.startswith("*"):
                    header = header[1:] if header.startswith(":") else path + header
                    path = header[: header.rfind(":") + 1]
                units.append(MessageUnit(header, "".join(words[1:]).strip(), block))
            start, block, text_end = position, None, None
            if token[0] == b"\n":
                del buffer[:position]
                return units
    return None


@cache
def get_short_form(mnemonic: str) -> str:
    """Return the short form of `mnemonic`: FUNC for FUNCtion."""
    return re.sub("[a-z]", "", mnemonic)


@cache
def get_header_key(header: str) -> str:
    """Return the shortest spelling of a header as manuals print it: FUNC:ARB for [SOURce#]:FUNCtion:ARBitrary."""
    return get_short_form(re.sub(r"\[.*?\]|#", "", header)).strip(":")


@cache
def _compile_header_pattern(header: str) -> re.Pattern[str]:
    """Return a pattern that matches every spelling of `header`, with a leading colon."""
    parts = []
    for optional, word, suffix in re.findall(r"(\[?):?([*A-Za-z]+)(#?)", header):
        forms = "|".join(map(re.escape, (get_short_form(word), word.upper())))
        parts.append(f"(?::(?:{forms})" + r"(\d*)" * bool(suffix) + ")" + "?" * bool(optional))
    return re.compile("".join(parts) + r"\?" * header.endswith("?"))


@dataclass(frozen=True)
class ChoiceSetting:
    """A setting that is one of the space-separated `keywords`. The first is the reset value."""

    keywords: str

    @property
    def default(self) -> str:
        return get_short_form(self.keywords.split()[0])

    def parse_value(self, text: str) -> str:
        for word in self.keywords.split():
            if text.upper() in (get_short_form(word), word.upper()):
                return get_short_form(word)
        raise ScpiError(-224, "Illegal parameter value") if text else ScpiError(-109, "Missing parameter")


@dataclass(frozen=True)
class BooleanSetting:
    default: int

    def parse_value(self, text: str) -> int:
        return int(ChoiceSetting("ON OFF 1 0").parse_value(text) in ("ON", "1"))


@dataclass(frozen=True)
class NumericSetting:
    default: float
    low: float
    high: float

    def parse_value(self, text: str) -> float:
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d+)?", text.upper()):
            return float(text)
        word = ChoiceSetting("MINimum MAXimum DEFault INFinity").parse_value(text)
        return {"MIN": self.low, "MAX": self.high, "DEF": self.default, "INF": 9.9e37}[word]


ScpiSetting = ChoiceSetting | BooleanSetting | NumericSetting
type ScpiHandler = Callable[[Any, int, MessageUnit], str | bytes | None]


def register_handler(*headers: str) -> Callable[[ScpiHandler], ScpiHandler]:
    """Mark a method of (channel, unit) as the handler of the commands or queries `headers`."""

    def mark_method(method: ScpiHandler) -> ScpiHandler:
        method.headers = headers  # type: ignore[attr-defined]
        return method

    return mark_method


class ScpiInstrument:
    """Stores the settings of `SETTINGS` by key and channel, and passes other headers to their handlers."""

    IDENTITY: ClassVar[str]
    SETTINGS: ClassVar[Mapping[str, ScpiSetting]]
    CHANNEL_COUNT: ClassVar[int]
    ERROR_QUEUE_LENGTH: ClassVar[int]

    def __init__(self) -> None:
        self.identity = self.IDENTITY
        self.errors: list[str] = []
        self.values: dict[tuple[str, int], Any] = {}
        methods = (getattr(type(self), name) for name in dir(type(self)))
        self._handlers = {header: method for method in methods for header in getattr(method, "headers", ())}
        self._header_cache: dict[str, tuple[str, str, int]] = {}
        self.reset_state()

    def __getitem__(self, key: str | tuple[str, int]) -> Any:
        return self.values[(key, 1) if isinstance(key, str) else key]

    @property
    def is_busy(self) -> bool:
        """Whether the interface is blocked."""
        return False

    def reset_state(self) -> None:
        channels = range(1, self.CHANNEL_COUNT + 1)
        self.values = {
            (get_header_key(header), n): kind.default for header, kind in self.SETTINGS.items() for n in channels
        }

    def queue_error(self, code: int, text: str) -> None:
        if len(self.errors) < self.ERROR_QUEUE_LENGTH:
            self.errors.append(f'{code:+d},"{text}"')
        else:
            self.errors[-1] = '-350,"Error queue overflow"'

    def resolve_header(self, spelling: str) -> tuple[str, str, int]:
        """Return the header as the manual prints it, its key (with any question mark), and the channel."""
        if spelling not in self._header_cache:
            self._header_cache[spelling] = self._match_header(spelling)
        return self._header_cache[spelling]

    def execute_unit(self, unit: MessageUnit) -> str | bytes | None:
        header, key, channel = self.resolve_header(unit.header)
        if header in self._handlers:
            return self._handlers[header](self, channel, unit)
        if header.endswith("?"):
            value = self[key[:-1], channel]
            return f"{value:+.15E}" if isinstance(self.SETTINGS[header[:-1]], NumericSetting) else str(value)
        self.set_value(header, channel, unit.text)
        return None

    def set_value(self, header: str, channel: int, text: str) -> None:
        kind = self.SETTINGS[header]
        value = kind.parse_value(text)
        if isinstance(kind, NumericSetting):
            value = self.clip_value(float(value), kind.low, kind.high)
        self.values[get_header_key(header), channel] = value

    def clip_value(self, value: float, low: float, high: float) -> float:
        """Return `value` clipped to `low` and `high`, and queue an error if it was out of range."""
        if not low <= value <= high:
            self.queue_error(-222, f"Data out of range; value clipped to {'upper' if value > high else 'lower'} limit")
        return min(max(value, low), high)

    def _list_headers(self) -> Iterator[str]:
        yield from self._handlers
        for header in self.SETTINGS:
            yield from (header, f"{header}?")

    def _match_header(self, spelling: str) -> tuple[str, str, int]:
        for header in self._list_headers():
            if match := _compile_header_pattern(header).fullmatch(f":{spelling}"):
                channel = int(next(filter(None, match.groups()), 1))
                if not 1 <= channel <= self.CHANNEL_COUNT:
                    raise ScpiError(-114, "Header suffix out of range")
                return header, get_header_key(header), channel
        raise ScpiError(-113, "Undefined header")

    @register_handler("*IDN?")
    def _query_identity(self, channel: int, unit: MessageUnit) -> str:
        return self.identity

    @register_handler("*RST")
    def _handle_reset(self, channel: int, unit: MessageUnit) -> None:
        self.reset_state()

    @register_handler("*CLS")
    def _clear_errors(self, channel: int, unit: MessageUnit) -> None:
        self.errors.clear()

    @register_handler("SYSTem:ERRor[:NEXT]?")
    def _query_next_error(self, channel: int, unit: MessageUnit) -> str:
        return self.errors.pop(0) if self.errors else '+0,"No error"'
