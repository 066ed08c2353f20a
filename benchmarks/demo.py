"""`make demo`: one case in a town of a thousand, ten thousand times."""

import time

import stochcomp as sc

sir = sc.models.sir()
print(sir, "\n\nThe first call compiles the kernels, which takes a few seconds once.")
sc.ensemble(sir, 1, 100, solver="gillespie")
began = time.perf_counter()
runs = sc.ensemble(sir, 160, n_runs=10_000, solver="gillespie", seed=1)
print(f"{runs.flows.sum():,.0f} exact events in {time.perf_counter() - began:.2f} s")

chance = sc.extinction(runs)
print(
    f"Died out early: {chance.p_minor:.1%} (95% interval {chance.p_minor_low:.1%} to "
    f"{chance.p_minor_high:.1%}); theory gives {sc.theory.p_extinct(sir):.1%}"
)
sc.plot(runs, states="I", lines=True).figure.savefig("demo.png", dpi=130)
print("Saved demo.png")
