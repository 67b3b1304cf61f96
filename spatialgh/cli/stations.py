"""The commands that start from station files."""

import shutil
import warnings
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Option

import spatialgh as sg
from spatialgh.cli.options import Box, Paths, Units, Years
from spatialgh.cli.outputs import check_output, check_overwrite
from spatialgh.errors import DataWarning


def demo(out: Annotated[Path, Option(help="The folder to write to.")] = Path("demo")) -> None:
    """Do the whole main job offline, on a simulated network, and leave its maps."""
    from spatialgh.demo import run_demo

    run_demo(out, print)


def download(
    out: Annotated[Path, Option(help="The folder to fill. What it has already is kept.")],
    box: Box = None,
    stations: Annotated[str | None, Option(help="GHCN ids, separated by commas, in place of a box.")] = None,
    years: Annotated[str | None, Option(help="Keeps stations whose records overlap this period.")] = None,
    refresh: Annotated[bool, Option("--refresh", help="Fetches again what the folder has.")] = False,
    source: Annotated[str | None, Option(metavar="URL", help="A mirror of NOAA's folder.")] = None,
) -> None:
    """Download GHCN-Daily temperatures from NOAA. Run it again to go on after an interruption.

    \b
    Example:
      spatialgh download --box -111 -99 35 45 --years 1981-2010 --out ghcnd
    """
    from spatialgh.stations.download import NOAA

    ids = stations.replace(",", " ").split() if stations else None
    paths = sg.download_ghcn(out, box=box, stations=ids, years=years, refresh=refresh, source=source or NOAA)
    print(f"{len(paths):,} stations are in {out}.")


def read(
    paths: Paths,
    out: Annotated[Path, Option(help="The NetCDF file to write.")],
    units: Units = None,
    years: Years = None,
) -> None:
    """Convert station files to one NetCDF file in degC, and report the values that were masked."""
    from spatialgh.files import write_netcdf

    check_output(out, *paths)
    write_netcdf(_stations(paths, units, years), out)
    print(f"Wrote {out}.")


def fit(
    paths: Paths,
    out: Annotated[Path, Option(help="The fit to write, as NetCDF.")],
    variable: Annotated[str, Option(help="range, mean, tmax, tmin, or both (mean and range).")] = "range",
    marginal: Annotated[str, Option(help="A day's distribution: poq, gh (Tukey's g-and-h) or normal.")] = "poq",
    years: Years = None,
    method: Annotated[
        str,
        Option(
            help="two-step: fit each station, then smooth the fits in space. map, laplace or nuts: go on to fit "
            "all days jointly; the last two also carry the uncertainty of the fields' ranges and sds."
        ),
    ] = "two-step",
    surfaces: Annotated[
        str, Option(help="matern: linear in the covariates, plus a field. neural: with a network of them as well.")
    ] = "matern",
    covariates: Annotated[
        str | None,
        Option(
            metavar="GRID.nc",
            help="A grid whose variables are used beside elevation; or none, for no covariate at all.",
        ),
    ] = None,
    daily_mean: Annotated[
        str | None, Option(help="measured, or midrange for (max + min)/2. Default: the one with more values.")
    ] = None,
    breaks: Annotated[
        list[str] | None,
        Option(
            metavar="detect|none|TABLE.csv",
            help="Takes out breaks: found from neighbours, or at the station_id and date of a table. "
            "Give it twice for both. Default: none.",
        ),
    ] = None,
    keep_days: Annotated[bool, Option(help="Keeps the daily values in the fit, for changes and weather.")] = True,
    units: Units = None,
) -> None:
    """Fit the seasonal distribution of a daily temperature, and how it varies in space.

    Short and one-season records are used. A station that cannot be fitted is named and left out.

    \b
    Example:
      spatialgh fit ghcnd/ --variable range --years 1981-2010 --out fit.nc
    """
    check_output(out, *paths, *map(Path, [*([covariates] if covariates else []), *(breaks or [])]))
    layers: Any = [] if (covariates or "").lower() == "none" else covariates
    options: dict[str, Any] = {
        "marginal": marginal.lower(),
        "years": years,
        "method": method.lower(),
        "surfaces": surfaces.lower(),
        "covariates": layers,
        "breaks": breaks,
        "keep_days": keep_days,
    }
    stations, checkpoint = _stations(paths, units, years), out.expanduser().with_name(f".{out.name}.unfinished")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not fitted", DataWarning)  # the fit's own text names them
        fitted = sg.fit_stations(stations, variable.lower(), daily_mean=daily_mean, checkpoint=checkpoint, **options)
    fitted.save(out)
    shutil.rmtree(checkpoint, ignore_errors=True)
    print(f"{fitted}\nWrote {out}.")


def homogenise(
    paths: Paths,
    out: Annotated[Path, Option(help="The NetCDF file to write: adjusted and original series, and the breaks.")],
    breaks: Annotated[Path | None, Option(metavar="TABLE.csv", help="Known dates: station_id and date.")] = None,
    detect: Annotated[bool, Option(help="Looks for other breaks too.")] = True,
    table: Annotated[Path | None, Option(metavar="BREAKS.csv", help="Writes the breaks as a table too.")] = None,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Draws each station against its neighbours.")] = None,
    units: Units = None,
    years: Years = None,
) -> None:
    """Find breaks by comparison with neighbours, and adjust each record to its latest segment.

    \b
    Example:
      spatialgh homogenise ghcnd/ --table breaks.csv --plots plots --out homogenised.nc
    """
    from spatialgh.files import write_csv, write_netcdf
    from spatialgh.progress import each

    inputs = [*paths, *([breaks] if breaks else [])]
    check_output(out, *inputs)
    if table:
        check_overwrite(table, *inputs, out)
    result = sg.homogenise(_stations(paths, units, years), breaks, detect=detect)
    write_netcdf(result, out)
    found = sg.break_table(result)
    if table:
        write_csv(found, table)
    if plots:
        from spatialgh.plot.history import BreakPlots

        plots.mkdir(parents=True, exist_ok=True)
        draw = BreakPlots(result)
        for name in each(result["station_id"].to_numpy().tolist(), "Drawing"):
            sg.plot.save(draw(name), plots / f"{quote(name, safe='')}.png")
    print(f"{len(found):,} breaks at {found['station_id'].nunique():,} stations.\nWrote {out}.")


def _stations(paths: list[Path], units: str | None, years: str | None) -> Any:
    from spatialgh.stations.report import report

    stations = sg.read_stations(paths, units=units, years=years)
    print(report(stations), flush=True)
    return stations
