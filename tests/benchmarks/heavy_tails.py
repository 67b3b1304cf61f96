"""Heavy-tailed noise around a field: python -m tests.benchmarks.heavy_tails [--count 100] [--out FILE.jsonl]

Each simulation has 250 rows, an exact Matern field with a range of 0.3 of the region's side and an sd of 2 to 6 times
the noise's, and a Spline on the scale. In the second setting g, skew or df has a Spline too. The noise's shapes are
drawn as in the standing trial. Every tenth simulation is also fitted by `map`.
"""

import argparse
from functools import partial

from tests.benchmarks import records as log
from tests.trial import terms
from tests.trial.assessment import assessed, mode
from tests.trial.families import HEAVY
from tests.trial.recipes import Recipe

ROWS = 250
SURFACES = {"scale": slice(1, 2), "shape": slice(1, 3)}


def simulation(family, surface, seed):
    surfaces = {parameter.name: terms.spline for parameter in family.parameters[SURFACES[surface]]}
    recipe = Recipe(family, ROWS, matern=terms.Matern(0.3), surfaces=surfaces, signal=(2, 6))
    return assessed(recipe, seed, *([mode] if seed % 10 == 0 else []))


def report(records):
    if not (fitted := log.show_failures(records)):
        return
    table = log.coverages(fitted)
    setting = table["key"].str.rpartition(", ")[0].rename("setting")
    coverage = table["coverage"].groupby([table["what"], setting]).mean().unstack()
    coverage.loc["simulations"] = table["key"].groupby(setting).nunique()
    log.show("Coverage of 90% intervals", coverage)
    log.show_distances("The medians by map, from those by laplace", fitted, "mode")
    log.show_routes(fitted)


def main():
    families = {family.name: family for family in HEAVY}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="of simulations in each setting")
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--family", nargs="+", choices=families, default=list(families))
    parser.add_argument("--surface", nargs="+", choices=SURFACES, default=list(SURFACES))
    log.add_options(parser)
    given = parser.parse_args()
    jobs = {
        f"{name} {surface}, seed {seed}": partial(simulation, families[name], surface, seed)
        for seed in range(given.first, given.first + given.count)
        for name in given.family
        for surface in given.surface
    }
    report(log.collected(jobs, given))


if __name__ == "__main__":
    main()
