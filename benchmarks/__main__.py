"""Run every benchmark, or those named, and print a Markdown table."""

import importlib
import pkgutil
import sys
import warnings

import llvmlite.binding as llvm

import benchmarks
import stochcomp as sc
from benchmarks.harness import BENCHMARKS

for module in pkgutil.iter_modules(benchmarks.__path__):
    if module.name.startswith("time_"):
        importlib.import_module(f"benchmarks.{module.name}")

if strangers := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark {', '.join(strangers)}. Choose from: {' '.join(BENCHMARKS)}")
warnings.simplefilter("ignore", sc.ValidityWarning)
vectors = [name for name in ("avx2", "avx512f", "neon") if llvm.get_host_cpu_features().get(name)]
print(f"stochcomp {sc.__version__} on {llvm.get_host_cpu_name()} with {', '.join(vectors)}\n")
print("| What | Measured | Target |\n|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    for row in BENCHMARKS[name]():
        verdict = "" if row.met is None else ": met" if row.met else ": **missed**"
        print(f"| {row.what} | {row.measured} | {row.target}{verdict} |", flush=True)
