"""`make simulate-faults`: runs seeds, and prints the story of each that breaks a promise."""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from contextlib import ExitStack

from tests.simulation.faults import KINDS
from tests.simulation.infrastructure.postgres import Postgres
from tests.simulation.run import FEATURES, simulate
from tests.simulation.safeguards import SAFEGUARDS


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="How many.")
    parser.add_argument("--first", type=int, default=1, help="The first seed.")
    parser.add_argument("--jobs", type=int, default=16, help="In each seed.")
    parser.add_argument("--faults", type=int, default=8, help="In each seed.")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, metavar="KIND", help=f"Only these of {', '.join(KINDS)}.")
    parser.add_argument("--features", nargs="+", choices=FEATURES, help="These in every seed, and not one by turns.")
    parser.add_argument("--without", choices=SAFEGUARDS, help="Switch this safeguard off.")
    parser.add_argument("--processes", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--show", choices=("story", "digest"), help="Print this for every seed.")
    return parser.parse_args()


def _share(options, seeds):
    totals, broken = Counter(), []
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres.started())
        if options.without:
            stack.enter_context(SAFEGUARDS[options.without].switched_off())
        for seed in seeds:
            outcome = simulate(postgres, seed, options.jobs, options.faults, options.kinds, features=options.features)
            totals.update(jobs=outcome.jobs, faults=outcome.faults, seconds=outcome.seconds)
            broken += [seed] if outcome.violations else []
            if options.show == "digest":
                print(seed, outcome.digest, *outcome.violations[:1], flush=True)
            elif outcome.violations or options.show:
                print(outcome, end="\n\n", flush=True)
    return totals, broken


def main():
    options, began = _options(), time.monotonic()
    seeds = range(options.first, options.first + options.seeds)
    count = min(options.processes, len(seeds))
    shares = [(options, seeds[number::count]) for number in range(count)]
    with multiprocessing.Pool(count) as pool:
        results = pool.starmap(_share, shares)
    totals, broken = sum((each for each, _ in results), Counter()), sorted(s for _, each in results for s in each)
    minutes = (time.monotonic() - began) / 60
    print(
        f"{len(seeds)} seeds, {totals['jobs']} jobs, {totals['faults']} faults and {totals['seconds'] / 3600:.1f} "
        f"virtual hours in {minutes:.1f} minutes: {totals['faults'] / minutes:.0f} faults a minute",
        f"Promises were broken in seeds {', '.join(map(str, broken))}. Replay one with --first SEED --seeds 1"
        if broken
        else "No promise was broken",
        sep="\n",
        file=sys.stderr,
    )
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
