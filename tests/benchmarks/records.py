"""Records of simulations in a file of JSON lines, which several processes can fill and a later run can resume."""

import fcntl
import json
import signal
import sys
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import jax
import pandas as pd

from tests.trial.assessment import gross_errors


def add_options(parser):
    parser.add_argument("--out", type=Path, help="append here, passing over what is there or in another's hands")
    parser.add_argument("--report", type=Path, nargs="+", help="only summarise these files")
    parser.add_argument("--limit", type=int, default=300, help="CPU seconds after which a simulation counts as failed")


def collected(jobs, given):
    """The records of `jobs`, a function for each key, or those in the files to report on."""
    if given.report:
        return list({key: record for path in given.report for key, record in _parsed(path.read_bytes())}.values())
    with given.out.open("a+b", buffering=0) if given.out else tempfile.TemporaryFile("a+b", buffering=0) as file:
        count = 0
        for key, job in jobs.items():
            if _claim(file, key) and key not in _read(file):
                with _time_limit(given.limit):
                    record = {"key": key, **job()}
                file.write(json.dumps(record).encode() + b"\n")
                print(key, f"{record['seconds']:.1f} s", record["failure"] or gross_errors(record), file=sys.stderr)
                if (count := count + 1) % 50 == 0:
                    jax.clear_caches()  # compiled code would otherwise fill the memory
        return [record for key, record in _read(file).items() if key in jobs]


def _claim(file, key):
    """Lock a byte that stands for the key. The lock ends with the process, so an interrupted job is run again."""
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, zlib.crc32(key.encode()))
    except BlockingIOError, PermissionError:
        return False
    return True


def _read(file):
    file.seek(0)
    return dict(_parsed(file.read()))


def _parsed(text):
    return [(record["key"], record) for record in map(json.loads, text.split(b"\n")[:-1])]


@contextmanager
def _time_limit(seconds):
    def stop(*_):
        raise TimeoutError(f"There was no result in {seconds} s of CPU.")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")


def show_list(title, lines):
    print(f"\n{title}", *lines, sep="\n  ")


def share(count, total):
    return f"{count} of {total} ({count / max(total, 1):.1%})"


def show_failures(records):
    """Print the failures, and return the other records."""
    failed = [f"{r['key']}: {r['failure']}" for r in records if r["failure"]]
    show_list(f"Failed: {share(len(failed), len(records))}", failed)
    if others := [f"{r['key']}: {r['comparison_failure']}" for r in records if "comparison_failure" in r]:
        show_list("Fitted, but failed in a comparison:", others)
    return [record for record in records if not record["failure"]]


def coverages(records):
    """A row for each parameter, surface and predicted column of each record."""
    labels = {"parameters": "{kind}", "surfaces": "{kind} at new rows", "predictions": "new values"}
    return pd.DataFrame(
        {"key": record["key"], "what": label.format(**item), "coverage": item["coverage"]}
        for record in records
        for part, label in labels.items()
        for item in record[part]
    )


def show_distances(title, records, comparison):
    """Print how far the worst quantity of each record moved in a comparison."""
    worst = {r["key"]: max(r[comparison].items(), key=lambda pair: pair[1]) for r in records if comparison in r}
    if worst:
        table = pd.DataFrame.from_dict(worst, "index", columns=["most moved", "sds"]).sort_values("sds")[::-1]
        show(f"{title}: the median of {len(table)} is {table['sds'].median():.2g} posterior sds", table[:8])


def show_routes(records):
    """Print the times of the fits, by the first line of their text without its figures."""
    table = pd.DataFrame(records)
    routes = table["text"].str.replace(r",? log marginal likelihood [^\s,;]+", "", regex=True)
    seconds = table["seconds"].groupby(routes.str.replace(r"\d[\d.,]*", "#", regex=True).rename("route"))
    show("Seconds of fitting", seconds.agg(["count", "median", "max", "sum"]))
