"""The paper's experiment: prepare, anneal, read out and classify."""

from labctl.protocols.recognition.analyze import analyze
from labctl.protocols.recognition.export import program
from labctl.protocols.recognition.run import demo, dry_run, get_resume_error, run

__all__ = ["analyze", "demo", "dry_run", "get_resume_error", "program", "run"]
