"""The compiler's processor time on the examples, and the worst cue's predicted population."""

import os
import tempfile
import time
from itertools import product
from pathlib import Path

from labctl.protocols.compilation import compile_memory
from labctl.settings.experiment import Case
from labctl.settings.setup import Setup

EXPERIMENTS = Path(__file__).parents[1] / "data/experiments"


def measure_compilation(setup: Setup, cues: list[tuple[int, ...]]) -> tuple[float, float]:
    """Return the processor time in s to compile `setup` for `cues`, and the least population on the ground states."""
    protocol = setup.protocol.model_copy(update={"cases": tuple(Case.model_validate({"cue": cue}) for cue in cues)})
    start_s = time.process_time()
    result = compile_memory(setup.model_copy(update={"protocol": protocol}))
    return time.process_time() - start_s, min(case.ground_population for case in result.cases)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["LABCTL_CACHE"] = directory
        for name in ("three_spins", "four_spins"):
            setup = Setup.resolve(EXPERIMENTS / f"{name}.toml")
            cues = list(product((-1, 0, 1), repeat=len(setup.sample.labels)))
            (first_s, _), (further_s, _), (_, worst) = (
                measure_compilation(setup, part) for part in (cues[:1], cues[1:2], cues)
            )
            print(f"{name}: first compilation {first_s:.1f} s, a further cue {further_s:.2f} s, worst cue {worst:.3f}")


if __name__ == "__main__":
    main()
