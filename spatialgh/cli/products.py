"""The commands that start from a fit or a climatology."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spatialgh as sg
from spatialgh.cli.options import (
    Box,
    Columns,
    Encoding,
    FitFile,
    Mask,
    Paths,
    Picture,
    Places,
    QualityControl,
    Spacing,
    Units,
)
from spatialgh.cli.outputs import check_output, check_overwrite
from spatialgh.errors import InputError


def climatology(
    fit: FitFile,
    out: Annotated[Path, Option(help="The CF NetCDF file to write, or a Zarr store (.zarr).")],
    at: Places = None,
    box: Box = None,
    spacing: Spacing = None,
    mask: Mask = None,
    quantiles: Annotated[str, Option(help="Probabilities, separated by commas.")] = "0.05,0.5,0.95",
    below: Annotated[
        list[float] | None, Option(metavar="T", help="Adds the share of days below T degC. Repeatable.")
    ] = None,
    above: Annotated[
        list[float] | None, Option(metavar="T", help="Adds the share of days above T degC. Repeatable.")
    ] = None,
    by: Annotated[str, Option(help="day, month, season or year.")] = "month",
    parameters: Annotated[bool, Option("--parameters", help="Adds the distribution's parameters.")] = False,
    draws: Annotated[int, Option(metavar="N", help="Adds N spatially coherent draws of the quantiles.")] = 0,
    change: Annotated[
        tuple[str, str] | None,
        Option(metavar="YEARS YEARS", help="Adds the change between two periods, such as 1961-1990 1991-2020."),
    ] = None,
    trend: Annotated[bool, Option("--trend", help="Adds the linear change in a decade.")] = False,
    target: Annotated[
        str, Option(help="station: what a new station would record. area: without the station-level term.")
    ] = "station",
    max_distance: Annotated[
        float | None,
        Option(metavar="KM", help="Masks places farther from every station. The default follows their spacing."),
    ] = None,
    seed: Annotated[int, Option(help="The seed of the draws.")] = 0,
) -> None:
    """Compute the posterior mean and sd of each month's mean and quantiles, on a grid or at sites.

    \b
    Example:
      spatialgh climatology fit.nc --at elevation.nc --below 0 --out climatology.nc
    """
    check_output(out, fit, *filter(None, [at, mask]), zarr=True)
    places = _places(at, box, spacing, mask)
    options = {"below": below, "above": above, "by": by.lower(), "parameters": parameters, "draws": draws, "seed": seed}
    levels = quantiles.replace(",", " ").split()
    with _station_fit(fit).climatology(
        places,
        levels,
        change=change,
        trend=trend,
        target=target.lower(),
        max_distance_km=max_distance,
        out=out,
        **options,
    ) as result:
        missing, marked = int((result["computed"] == 0).sum()), int(result["extrapolated"].sum())
        print(f"Of {result['computed'].size:,} places, {missing:,} lack a covariate or a station nearby.")
        print(f"{marked:,} are marked as extrapolated.")
        _print_sea(result)
    print(f"Wrote {out}.")


def draw_map(
    climatology: Annotated[Path, Argument(metavar="CLIMATOLOGY.nc", help="A file that `spatialgh climatology` wrote.")],
    out: Picture,
    month: Annotated[str | None, Option(help="1 to 12, or its name.")] = None,
    season: Annotated[str | None, Option(help="DJF, MAM, JJA or SON, for a climatology by season.")] = None,
    day: Annotated[int | None, Option(help="1 to 365, for a climatology by day.")] = None,
    quantile: Annotated[float | None, Option(help="The quantile to map. Default: the median.")] = None,
    mean: Annotated[bool, Option("--mean", help="Maps the mean.")] = False,
    below: Annotated[float | None, Option(metavar="T", help="Maps the share of days below T.")] = None,
    above: Annotated[float | None, Option(metavar="T", help="Maps the share of days above T.")] = None,
    change: Annotated[bool, Option("--change", help="Maps the change in the quantile or the mean.")] = False,
    trend: Annotated[bool, Option("--trend", help="Maps its trend.")] = False,
    parameters: Annotated[bool, Option("--parameters", help="Maps the median and the scale of each variable.")] = False,
    outlines: Annotated[bool, Option(help="Draws coasts and borders, which are downloaded once.")] = True,
) -> None:
    """Map an estimate beside its uncertainty.

    \b
    Example:
      spatialgh map climatology.nc --month 2 --quantile 0.95 --out february.png
    """
    from spatialgh.files import open_result

    check_output(out, climatology, picture=True)
    when: dict[str, Any] = {"month": month, "season": season, "day": day, "outlines": outlines}
    what: dict[str, Any] = {"quantile": quantile, "mean": mean, "below": below, "above": above}
    what |= {"change": change, "trend": trend}
    with open_result(climatology) as dataset:
        sg.plot.save(
            sg.plot.parameter_map(dataset, **when) if parameters else sg.plot.climatology_map(dataset, **when, **what),
            out,
        )
    print(f"Wrote {out}.")


def station(
    fit: FitFile,
    paths: Paths,
    id: Annotated[str, Option(help="The station's id.")],
    out: Picture,
    units: Units = None,
    columns: Columns = None,
    encoding: Encoding = None,
    quality_control: QualityControl = True,
) -> None:
    """Plot a station's seasonal quantile bands over its data, and its QQ plot."""
    check_output(out, fit, *paths, picture=True)
    fitted = _station_fit(fit)
    options: dict[str, Any] = {"units": units, "columns": ",".join(columns or []), "encoding": encoding}
    stations = sg.read_stations(paths, years=fitted.years, quality_control=quality_control, **options)
    sg.plot.save(sg.plot.station(fitted, stations, id), out)
    print(f"Wrote {out}.")


def simulate(
    fit: FitFile,
    start: Annotated[str, Option(metavar="DATE", help="The first day, such as 2001-01-01.")],
    end: Annotated[str, Option(metavar="DATE", help="The last day.")],
    out: Annotated[Path, Option(help="The CF NetCDF file to write, or a Zarr store (.zarr).")],
    at: Places = None,
    box: Box = None,
    spacing: Spacing = None,
    mask: Mask = None,
    members: Annotated[int, Option(metavar="N", help="The size of the ensemble.")] = 1,
    conditional: Annotated[
        bool, Option("--conditional", help="Agrees with the observations: fills gaps, and maps real days.")
    ] = False,
    seed: Annotated[int, Option(help="The seed of the draws.")] = 0,
) -> None:
    """Simulate daily weather on a grid or at sites. A fit of --variable both gives Tmax and Tmin.

    \b
    Example:
      spatialgh simulate fit.nc --at elevation.nc --start 2001-01-01 --end 2001-01-31 --members 10 --out weather.nc
    """
    check_output(out, fit, *filter(None, [at, mask]), zarr=True)
    places = _places(at, box, spacing, mask)
    with _station_fit(fit).simulate(
        places, start=start, end=end, members=members, conditional=conditional, seed=seed, out=out
    ) as result:
        _print_sea(result)
    print(f"Wrote {out}.")


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="A climatology or weather, in NetCDF or Zarr.")],
    out: Annotated[Path, Option(help="The NetCDF file to write.")],
) -> None:
    """Rewrite a climatology or weather with time as its first axis, for CDO and programs like it.

    \b
    Example:
      spatialgh export climatology.nc --out for_cdo.nc
    """
    check_output(out, file)
    sg.export(file, out)
    print(f"Wrote {out}.")


def report(
    fit: FitFile,
    out: Annotated[Path | None, Option(help="The page to write. Default: the fit's name, with .html.")] = None,
    at: Places = None,
    outlines: Annotated[bool, Option(help="Draws coasts and borders, which are downloaded once.")] = True,
) -> None:
    """Write one HTML page with the data, maps, station fits, breaks, calibration, left-out scores and checks.

    \b
    Example:
      spatialgh report fit.nc --at elevation.nc --out report.html
    """
    out = out or fit.with_suffix(".html")
    check_overwrite(out, fit, *filter(None, [at]))
    sg.plot.report(_station_fit(fit), out, at, outlines=outlines)
    print(f"Wrote {out}.")


def _places(at: Path | None, box: Any, spacing: float | None, mask: Path | None) -> Any:
    return sg.grid(at, box=box, spacing=spacing, mask=mask) if box or mask or spacing is not None else at


def _print_sea(result: Any) -> None:
    from spatialgh.geo.sea import describe_sea

    if sentence := describe_sea(result):
        print(sentence)


def _station_fit(path: Path) -> Any:
    if not isinstance(fitted := sg.load(path), sg.StationFit):
        raise InputError(f"{path} holds the fit of an sg.Model, and this command needs one from `spatialgh fit`.")
    return fitted
