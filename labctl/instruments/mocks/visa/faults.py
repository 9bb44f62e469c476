"""The faults that can be injected into the mock bench."""

from dataclasses import dataclass
from typing import Self

from labctl.instruments.mocks.faults import parse_fault

# The instrument and the command that trigger each fault by default.
FAULT_TRIGGERS = {
    "late-reply": ("scope", "WAV:DATA?"),
    "no-reply": ("generator", "*OPC?"),
    "cut-block": ("scope", "WAV:DATA?"),
    "cut-connection": ("generator", "*TRG"),
    "dropped-parameter": ("generator", "FUNC:ARB"),
    "no-trigger": ("generator", "*TRG"),
    "stopped": ("scope", "WAV:POIN:MODE"),
    "hole": ("scope", "WAV:DATA?"),
    "clipping": ("scope", "WAV:DATA?"),
    "wrong-model": ("generator", "*IDN?"),
    "lost-reference": ("generator", "*TRG"),
}


@dataclass
class BenchFault:
    """Ignores the first `skip_count` commands `key` to `instrument`, and then affects `remaining_count` of them."""

    kind: str
    instrument: str
    key: str
    skip_count: int = 0
    remaining_count: int = 1

    @classmethod
    def from_text(cls, text: str, remaining_count: int = 1) -> Self:
        """Parse NAME, which affects the first matching command, or NAME@N, which affects the Nth."""
        kind, number = parse_fault(text, FAULT_TRIGGERS)
        return cls(kind, *FAULT_TRIGGERS[kind], skip_count=number - 1, remaining_count=remaining_count)

    def consume_command(self, instrument: str, key: str) -> bool:
        """Count the command `key` to `instrument`, and return whether this fault affects it."""
        if (instrument, key) != (self.instrument, self.key) or not self.remaining_count:
            return False
        self.skip_count -= 1
        self.remaining_count -= self.skip_count < 0
        return self.skip_count < 0
