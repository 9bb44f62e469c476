"""Pattern recognition on an NMR quantum computer. The functions that __init__.pyi lists load on first use."""

import sys
from importlib.util import find_spec
from pathlib import Path

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _reject_shadowed_package() -> None:
    spec = find_spec("analysis")
    if spec and spec.origin and Path(spec.origin).resolve().parent.parent != Path(__file__).resolve().parent.parent:
        message = f"{spec.origin} hides labctl's own package 'analysis': rename it, or work in another directory"
        raise SystemExit(f"labctl: {message}") if sys.argv[:1] == ["-m"] else ImportError(message)


_reject_shadowed_package()
