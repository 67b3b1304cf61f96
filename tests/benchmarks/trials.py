"""The standing trial: python -m tests.benchmarks.trials --seeds FIRST LAST [--out FILE.jsonl]

Each seed, LAST included, draws a whole model and fits it with defaults. Every tenth is also saved and loaded, and is
refitted with other units, names and row order. `tests/trial/assessment.py` defines "grossly wrong".
"""

import argparse
from functools import partial

import pandas as pd

from tests.benchmarks import records as log
from tests.trial.assessment import gross_errors, trial


def report(records):
    if not (fitted := log.show_failures(records)):
        return
    coverage = log.coverages(fitted).groupby("what")["coverage"].agg(["mean", "sem", "count"])
    log.show("Coverage of 90% intervals", coverage)

    wrong, good = ([r for r in fitted if bool(gross_errors(r)) == gross] for gross in (True, False))
    for passes, title in {
        True: "Grossly wrong while check() passes",
        False: "Grossly wrong, and check() objects",
    }.items():
        lines = [f"{r['key']}: {'; '.join(gross_errors(r))}. {r['model']}" for r in wrong if r["check"] == passes]
        log.show_list(f"{title}: {log.share(len(lines), len(fitted))}", lines)
    objections = log.share(sum(not record["check"] for record in good), len(good))
    problems = pd.Series([" ".join(text.split()[:4]) for r in good for _, text in r["findings"]], dtype=str)
    counts = problems.str.replace(r"\d[\d.,e+-]*", "#", regex=True).value_counts()
    lines = [f"{count} times: {problem} ..." for problem, count in counts.items()]
    log.show_list(f"check() objects to a fit that is not grossly wrong: {objections}", lines)

    log.show_distances("Other units, names and row order", fitted, "presentation")
    log.show_distances("Saving and loading", fitted, "saving")
    log.show_routes(fitted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1299), metavar=("FIRST", "LAST"))
    log.add_options(parser)
    given = parser.parse_args()
    seeds = range(given.seeds[0], given.seeds[1] + 1)
    report(log.collected({f"seed {seed}": partial(trial, seed, seed % 10 == 0) for seed in seeds}, given))


if __name__ == "__main__":
    main()
