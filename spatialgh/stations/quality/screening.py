"""The checks that need judgement, in their order."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from spatialgh.cluster import on_own_threads
from spatialgh.mesh.geometry import Sphere
from spatialgh.progress import each
from spatialgh.stations.contents import day_numbers
from spatialgh.stations.quality.contradicted import PARTNERS, Lines, contradicted, to_blame
from spatialgh.stations.quality.copies import Pair, copies, matching_stretches
from spatialgh.stations.quality.expected import NeighbourCheck, compare
from spatialgh.stations.quality.isolated import isolated, month_table
from spatialgh.stations.quality.months import wrong_months
from spatialgh.stations.quality.stuck import dead, stuck
from spatialgh.stations.quality.zeros import false_zeros, is_code, is_zero, zero_pairs

type Verdict = tuple[str, str, np.ndarray]
"""A reason, a variable, and the days that are to be masked before the next check runs."""


@on_own_threads
def screen(stations: xr.Dataset, values: Lines, rows: list[int], counts: dict[str, np.ndarray]) -> None:
    """Mask the stations `rows` of the (stations, days) `values` in place, and count. All stations are witnesses."""

    def lines_of(row: int) -> Lines:
        return {name: array[row] for name, array in values.items()}

    def mask(row: int, verdicts: Iterable[Verdict]) -> None:
        for reason, name, days in verdicts:
            counts[reason][row] += np.isfinite(values[name][row, days]).sum()
            values[name][row, days] = np.nan

    points = Sphere().embed(np.column_stack([stations["lon"], stations["lat"]]))
    lifeless = {name: dead(array) for name, array in values.items()}
    for row in each(rows, "Checking each record"):
        mask(row, _by_own_record(lines_of(row), [name for name in values if lifeless[name][row]]))
    for name, array in values.items():
        wrong = wrong_months(array, stations["time"].to_numpy(), points)
        for row in rows:
            mask(row, [("contradicted", name, wrong[row])])

    pairs = {row: matching_stretches(np.concatenate(list(lines_of(row).values()))) for row in rows}
    days = day_numbers(stations["time"].to_numpy())
    comparisons = {name: compare(values[name], trusted, days, points) for name, trusted in _trusted(values, pairs)}
    table = month_table(stations["time"].dt.month.to_numpy())
    for row in each(rows, "Checking against neighbours"):
        compared = {name: comparison.at(row) for name, comparison in comparisons.items()}
        mask(row, _copied(pairs[row], lines_of(row), compared))
        mask(row, _by_expectation(lines_of(row), compared, table))


def _by_own_record(lines: Lines, lifeless: list[str]) -> Iterator[Verdict]:
    for name, days in stuck(lines).items():
        days |= name in lifeless
        yield "zero", name, days & is_zero(lines[name])
        yield "stuck", name, days
    if "tmax" in lines and "tmin" in lines:
        days = zero_pairs(lines["tmax"], lines["tmin"])
        yield from (("zero", name, days) for name in PARTNERS)


def _trusted(values: Lines, pairs: dict[int, list[Pair]]) -> Iterator[tuple[str, np.ndarray]]:
    """For each variable, the values that may shape an expectation: no codes, crossed extremes or copies."""
    for index, (name, array) in enumerate(values.items()):
        trusted = np.isfinite(array) & ~np.array([is_code(line) for line in array])
        if name in PARTNERS and PARTNERS[name] in values:
            trusted &= ~(values["tmin"] > values["tmax"])
        for row in (row for row in pairs if pairs[row]):
            copied = np.zeros((len(values), array.shape[1]), bool)
            copied.flat[np.concatenate([days for pair in pairs[row] for days in pair])] = True
            # A record that is mostly copies has nothing else to go by.
            if (rest := trusted[row] & ~copied[index]).sum() > trusted[row].sum() / 4:
                trusted[row] = rest
        yield name, trusted


def _copied(pairs: list[Pair], lines: Lines, comparisons: dict[str, NeighbourCheck]) -> Iterator[Verdict]:
    if not pairs:
        return
    misfits = [
        np.where(np.isnan(comparison.excess), np.nan, np.abs(comparison.departure))
        for comparison in comparisons.values()
    ]
    found = copies(pairs, np.concatenate(misfits)).reshape(len(lines), -1)
    yield from (("copied", name, days) for name, days in zip(lines, found, strict=True))


def _by_expectation(lines: Lines, comparisons: dict[str, NeighbourCheck], table: np.ndarray) -> Iterator[Verdict]:
    def remaining() -> dict[str, NeighbourCheck]:
        """The comparisons, without the values that were masked so far."""
        for name, line in lines.items():
            comparisons[name].departure[np.isnan(line)] = np.nan
        return comparisons

    def with_partner(name: str) -> tuple[NeighbourCheck, np.ndarray | None]:
        partner = remaining().get(PARTNERS.get(name, ""))
        return comparisons[name], partner.departure if partner else None

    present = np.isfinite(list(lines.values()))
    for name, line in lines.items():
        yield "zero", name, false_zeros(line, *with_partner(name))
    for name, line in lines.items():
        yield "isolated", name, isolated(line, table, *with_partner(name))
    errors = (present & np.isnan(list(lines.values()))).any(0)
    if "tmax" in lines and "tmin" in lines:
        errors |= (crossed := lines["tmin"] > lines["tmax"])
        blamed = {name: crossed & to_blame(comparisons[name], comparisons[other]) for name, other in PARTNERS.items()}
        for name, other in PARTNERS.items():
            yield "crossed", name, crossed & ~blamed[other]
    for name, days in contradicted(lines, remaining(), errors).items():
        yield "contradicted", name, days
