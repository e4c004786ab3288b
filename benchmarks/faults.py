"""How often `bl.check` names a planted fault: python benchmarks/faults.py [fault ...] [--runs N]

The faults are those of tests/checks/faults.py, in tables of 100 to 1,000 rows. A fault is "named" if the
first finding has its kind and its column, and "removed" if `check` finds nothing at all once a program has
followed that finding's remedy. False alarms are counted on the models of tests/checks/right_models.py.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from harness import header, row

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.checks.faults import NAMES, outcome
from tests.checks.right_models import alarms


def planted_faults(names: list[str], seeds: range) -> None:
    header("Fault", "Named first", "Removed by its remedy")
    results = {name: [outcome(name, seed) for seed in seeds] for name in names}
    results["All"] = [one for own in results.values() for one in own]
    for name, own in results.items():
        removed = [removed for _, removed in own if removed is not None]
        row(name, f"{np.mean([named for named, _ in own]):.0%}", f"{np.mean(removed):.0%}" if removed else "")


def false_alarms(seeds: range) -> None:
    results = list(alarms(seeds))
    header("Right models", "Runs", "False alarms", "Kinds")
    for key in [*dict.fromkeys(r[0] for r in results), *dict.fromkeys(r[1] for r in results), "All"]:
        own = [kinds for shape, size, kinds in results if key in (shape, size, "All")]
        counted = ", ".join(f"{n} {kind}" for kind, n in Counter(k[0] for k in own if k).items())
        name = f"{key:,} rows" if isinstance(key, int) else key
        row(name, f"{len(own):,}", f"{np.mean([*map(bool, own)]):.1%}", counted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help='their names, or "none" for the right models alone')
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    if arguments.faults != ["none"]:
        planted_faults(arguments.faults or NAMES, seeds)
    if arguments.faults in ([], ["none"]):
        false_alarms(seeds)
