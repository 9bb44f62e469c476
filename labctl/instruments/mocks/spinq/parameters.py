"""The parameters of a physical-layer task as the mock accepts them: the ranges that the maker's clients enforce."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

OffsetHz = Annotated[int, Field(ge=-1000, le=1000)]


class _WireModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class WireSegment(_WireModel):
    width_us: float = Field(alias="width", ge=0, le=2e7)
    amplitude_percent: float = Field(alias="am", ge=0, le=100)
    phase_deg: float = Field(alias="phase")
    offset_hz: float = Field(alias="freshift", ge=-1e4, le=1e4)


class SegmentLists(_WireModel):
    proton: tuple[WireSegment, ...] = Field(alias="hPulse")
    phosphorus: tuple[WireSegment, ...] = Field(alias="pPulse")


class TaskParameters(_WireModel):
    """What the maker's preparation, gradients and tomography play is not public, so the mock refuses them."""

    prepares_state: Literal[False] = Field(alias="makePps")
    compute_type: Literal[0]
    gradient: tuple[()] = ()
    steps: tuple[()] = Field((), alias="stepList")
    pulse: SegmentLists
    relaxation_s: float = Field(alias="relaxation_time", ge=0, le=30)
    sample_path: Literal[-1, 0, 1] = Field(alias="samplePath")
    sample_rate_hz: Literal[10_000, 20_000, 50_000, 100_000] = Field(alias="sampleFre")
    point_count: int = Field(alias="sampleCount", ge=1, le=16_384)
    sample_delay_us: float = Field(alias="sampleDelay", ge=0, le=2e6)
    proton_carrier_hz: OffsetHz = Field(alias="h_freShift")
    phosphorus_carrier_hz: OffsetHz = Field(alias="p_freShift")
    proton_receiver_hz: OffsetHz = Field(alias="h_freDemo")
    phosphorus_receiver_hz: OffsetHz = Field(alias="p_freDemo")
