"""The commands that start from station files."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import spatialgh as sg
from spatialgh.cli.options import Box, Columns, Encoding, Paths, QualityControl, Units, Years
from spatialgh.cli.outputs import check_output, check_own_pictures, plot_paths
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
    columns: Columns = None,
    encoding: Encoding = None,
    quality_control: QualityControl = True,
    years: Years = None,
) -> None:
    """Convert station files to one NetCDF file in degC, and report what was left out or masked."""
    from spatialgh.files import write_netcdf

    check_output(out, *paths)
    write_netcdf(
        _stations(paths, columns, units=units, years=years, encoding=encoding, quality_control=quality_control), out
    )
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
    keep_days: Annotated[bool, Option(help="Writes the days to a second file, for changes and weather.")] = True,
    units: Units = None,
    columns: Columns = None,
    encoding: Encoding = None,
    quality_control: QualityControl = True,
) -> None:
    """Fit the seasonal distribution of a daily temperature, and how it varies in space.

    Short and one-season records are used. A station that cannot be fitted is named and left out.

    \b
    Example:
      spatialgh fit ghcnd/ --variable range --years 1981-2010 --out fit.nc
    """
    from spatialgh.climate.local.groups import remove_checkpoint
    from spatialgh.files import check_folder, resolved

    check_output(out, *paths, *map(Path, [*([covariates] if covariates else []), *(breaks or [])]))
    checkpoint = resolved(out).with_name(f".{out.name}.unfinished")
    check_folder(checkpoint)
    layers: Any = [] if (covariates or "").lower() == "none" else covariates
    options: dict[str, Any] = {
        "variable": variable.lower(),
        "daily_mean": daily_mean,
        "marginal": marginal.lower(),
        "years": years,
        "method": method.lower(),
        "surfaces": surfaces.lower(),
        "covariates": layers,
        "breaks": breaks,
        "keep_days": keep_days,
    }
    stations = _stations(paths, columns, units=units, years=years, encoding=encoding, quality_control=quality_control)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not fitted", DataWarning)  # the fit's own text names them
        fitted = sg.fit_stations(stations, checkpoint=checkpoint, **options)
    print(fitted)
    fitted.save(out)
    remove_checkpoint(checkpoint)
    print(f"Wrote {out}.")


def homogenise(
    paths: Paths,
    out: Annotated[Path, Option(help="The NetCDF file to write: adjusted and original series, and the breaks.")],
    breaks: Annotated[Path | None, Option(metavar="TABLE.csv", help="Known dates: station_id and date.")] = None,
    detect: Annotated[bool, Option(help="Looks for other breaks too.")] = True,
    table: Annotated[Path | None, Option(metavar="BREAKS.csv", help="Writes the breaks as a table too.")] = None,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Draws each station against its neighbours.")] = None,
    units: Units = None,
    columns: Columns = None,
    encoding: Encoding = None,
    quality_control: QualityControl = True,
    years: Years = None,
) -> None:
    """Find breaks by comparison with neighbours, and adjust each record to its latest segment.

    \b
    Example:
      spatialgh homogenise ghcnd/ --table breaks.csv --plots plots --out homogenised.nc
    """
    from spatialgh.files import check_outputs, make_folder, write_csv, write_netcdf
    from spatialgh.files.writers import check_not_zarr

    outputs = [out, *([table] if table else [])]
    check_output(out, *paths)
    check_not_zarr(outputs[-1])
    check_outputs(outputs, paths, breaks, folder=plots)
    stations = _stations(paths, columns, units=units, years=years, encoding=encoding, quality_control=quality_control)
    pictures = plot_paths(make_folder(plots), stations["station_id"].to_numpy().tolist()) if plots else {}
    check_outputs([*outputs, *pictures.values()], paths, breaks, folder=plots)
    check_own_pictures(pictures.values())
    result = sg.homogenise(stations, breaks, detect=detect)
    found = sg.break_table(result)
    write_netcdf(result, out)
    if table:
        write_csv(found, table)
    if plots:
        _draw_breaks(result, pictures)
    print(f"{len(found):,} breaks at {found['station_id'].nunique():,} stations.\nWrote {out}.")


def _draw_breaks(homogenised: Any, pictures: dict[str, Path]) -> None:
    from spatialgh.plot.history import BreakPlots
    from spatialgh.progress import each

    draw = BreakPlots(homogenised)
    for name in each(homogenised["station_id"].to_numpy().tolist(), "Drawing"):
        sg.plot.save(draw(name), pictures[name])


def _stations(paths: list[Path], columns: list[str] | None, **options: Any) -> Any:
    from spatialgh.stations.report import ReadingWarning, report

    with warnings.catch_warnings(action="ignore", category=ReadingWarning):  # the report has them all
        stations = sg.read_stations(paths, columns=",".join(columns or []), **options)
    print(report(stations), flush=True)
    return stations
