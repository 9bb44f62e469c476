"""Run every benchmark, or those that are named: python -m benchmarks [NAME ...]"""

import os
import subprocess
import sys

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "QULACS")}
# Kernels and their peers run on one thread. The interfaces run with the default thread counts.
ENVIRONMENTS = {
    "annealing": ONE_THREAD,
    "gabor": ONE_THREAD,
    "two_spins": ONE_THREAD,
    "shaped_pulse": ONE_THREAD,
    "optimal_control": ONE_THREAD,
    "compiler": ONE_THREAD,
    "fitting": ONE_THREAD,
    "interfaces": {},
    "service": {},
}

names = sys.argv[1:] or ENVIRONMENTS
if unknown := set(names) - set(ENVIRONMENTS):
    sys.exit(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(ENVIRONMENTS)}")
for name in names:
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=os.environ | ENVIRONMENTS[name], check=True)
