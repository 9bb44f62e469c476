"""From fitted lines to populations and patterns. Nothing here knows the memory, the cue or the expected answer."""

from analysis.classify.classification import Classification, classify_state
from analysis.classify.controls import Controls, SpinModel
from analysis.classify.decision import Pattern, format_patterns, select_patterns
from analysis.classify.multiplet import AveragedMultiplet
from analysis.classify.populations import PopulationEstimate

__all__ = [
    "AveragedMultiplet",
    "Classification",
    "Controls",
    "Pattern",
    "PopulationEstimate",
    "SpinModel",
    "classify_state",
    "format_patterns",
    "select_patterns",
]
