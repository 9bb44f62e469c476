"""A memory compiled for one sample and instrument: `pulseprograms.compiler` with GRAPE, predictions and a cache."""

from labctl.protocols.compilation.experiment import CompiledExperiment, compile_setup
from labctl.protocols.compilation.memory import get_expected_patterns
from labctl.protocols.compilation.result import CompilationResult, compile_memory

__all__ = ["CompilationResult", "CompiledExperiment", "compile_memory", "compile_setup", "get_expected_patterns"]
