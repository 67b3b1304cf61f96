"""The commands. Each imports what it needs when it runs, which keeps --help quick."""

import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import platformdirs
import typer
from typer import Argument, Option

import spatialgh as sg
from spatialgh.errors import ConvergenceError, DataWarning, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Paths = Annotated[
    list[Path],
    Argument(
        metavar="PATH...",
        help="Station files, folders or archives: GHCN-Daily, NCEI, ECA&D, DWD, Meteostat, CF NetCDF, Zarr, or "
        "your own CSV or Excel tables. A table of stations, with their coordinates, is one more path.",
    ),
]
Units = Annotated[str | None, Option(help="degC, degF, K or 0.1degC, for files that do not state their units.")]
Years = Annotated[str | None, Option(help="The period, such as 1981-2010. Default: all the years of the data.")]
FitFile = Annotated[Path, Argument(metavar="FIT.nc", help="A file that `spatialgh fit` wrote.")]
Places = Annotated[
    Path | None,
    Option(
        metavar="GRID.nc|SITES.csv",
        help="Places, with lon, lat, elevation and any other covariate; or a GeoTIFF. Default: the stations.",
    ),
]
Box = Annotated[tuple[float, float, float, float] | None, Option(metavar="W E S N", help="A box, in degrees.")]
Spacing = Annotated[float | None, Option(metavar="DEGREES", help="Makes a grid over --box, or resamples --at.")]
Mask = Annotated[Path | None, Option(help="The region to keep: GeoJSON, a shapefile, or a grid that is 0 outside.")]
Picture = Annotated[Path, Option(help="The picture to write: .png, .pdf, .svg or .jpg.")]


@app.callback()
def about(
    context: typer.Context,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read, fit, predict and simulate.")
    ] = None,
) -> None:
    """From daily station temperatures to maps of the climate, with their uncertainty.

    \b
    The main job takes three commands:
      spatialgh fit ghcnd/ --variable range --years 1981-2010 --out fit.nc
      spatialgh climatology fit.nc --at elevation.nc --out climatology.nc
      spatialgh map climatology.nc --month 2 --out february.png

    To see it done on simulated data, run `spatialgh demo --out demo`.
    """
    if scheduler:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("A cluster needs Dask: pip install 'spatialgh[dask]'.") from error
        context.with_resource(Client(scheduler))


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to write to.")] = Path("demo")) -> None:
    """Do the whole main job offline, on a simulated network, and leave its maps."""
    from spatialgh.demo import run_demo

    run_demo(out, print)


@app.command()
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


@app.command()
def read(
    paths: Paths,
    out: Annotated[Path, Option(help="The NetCDF file to write.")],
    units: Units = None,
    years: Years = None,
) -> None:
    """Convert station files to one NetCDF file in degC, and report the values that were masked."""
    from spatialgh.files import write_netcdf

    _check_output(out, *paths)
    write_netcdf(_stations(paths, units, years), out)
    print(f"Wrote {out}.")


@app.command()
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
    _check_output(out, *paths, *map(Path, [*([covariates] if covariates else []), *(breaks or [])]))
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


@app.command()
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
    _check_output(out, fit, *filter(None, [at, mask]), zarr=True)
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
        print(f"{marked:,} are marked as extrapolated.\nWrote {out}.")


@app.command("map")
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

    _check_output(out, climatology)
    when: dict[str, Any] = {"month": month, "season": season, "day": day, "outlines": outlines}
    what: dict[str, Any] = {"quantile": quantile, "mean": mean, "below": below, "above": above}
    what |= {"change": change, "trend": trend}
    with open_result(climatology) as dataset:
        sg.plot.save(
            sg.plot.parameter_map(dataset, **when) if parameters else sg.plot.climatology_map(dataset, **when, **what),
            out,
        )
    print(f"Wrote {out}.")


@app.command()
def station(
    fit: FitFile, paths: Paths, id: Annotated[str, Option(help="The station's id.")], out: Picture, units: Units = None
) -> None:
    """Plot a station's seasonal quantile bands over its data, and its QQ plot."""
    _check_output(out, fit, *paths)
    fitted = _station_fit(fit)
    sg.plot.save(sg.plot.station(fitted, sg.read_stations(paths, units=units, years=fitted.years), id), out)
    print(f"Wrote {out}.")


@app.command()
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
    _check_output(out, *inputs)
    if table:
        _check_overwrite(table, *inputs, out)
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


@app.command()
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
    _check_output(out, fit, *filter(None, [at, mask]), zarr=True)
    places = _places(at, box, spacing, mask)
    _station_fit(fit).simulate(
        places, start=start, end=end, members=members, conditional=conditional, seed=seed, out=out
    ).close()
    print(f"Wrote {out}.")


@app.command()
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
    _check_overwrite(out, fit, *filter(None, [at]))
    sg.plot.report(_station_fit(fit), out, at, outlines=outlines)
    print(f"Wrote {out}.")


def _places(at: Path | None, box: Any, spacing: float | None, mask: Path | None) -> Any:
    return sg.grid(at, box=box, spacing=spacing, mask=mask) if box or mask or spacing is not None else at


def _stations(paths: list[Path], units: str | None, years: str | None) -> Any:
    from spatialgh.stations.quality import report

    stations = sg.read_stations(paths, units=units, years=years)
    print(report(stations), flush=True)
    return stations


def _station_fit(path: Path) -> Any:
    if not isinstance(fitted := sg.load(path), sg.StationFit):
        raise InputError(f"{path} holds the fit of an sg.Model, and this command needs one from `spatialgh fit`.")
    return fitted


def _check_output(out: Path, *inputs: Path, zarr: bool = False) -> None:
    if out.suffix.lower() in (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".json", ".tif", *[".zarr"] * (not zarr)):
        raise InputError(f"--out {out}: data are written as NetCDF (.nc), and pictures as .png, .pdf, .svg or .jpg.")
    _check_overwrite(out, *inputs)


def _check_overwrite(out: Path, *inputs: Path) -> None:
    from spatialgh.files import check_writable

    target = check_writable(out)
    members = (member for path in inputs for member in [path, *path.rglob(target.name)] if member.is_file())
    for member in members if target.exists() else ():
        if member.samefile(target) and (member in inputs or not _is_own_output(member)):
            raise InputError(f"Writing {out} would overwrite an input. Give another name.")


def _is_own_output(path: Path) -> bool:
    """Whether a file inside an input folder is an earlier fit or picture, which is not read."""
    from spatialgh.files import is_netcdf, open_netcdf

    if not is_netcdf(path):
        return path.suffix.lower() in (".png", ".pdf", ".svg", ".jpg")
    with open_netcdf(path) as dataset:
        return "spatialgh_kind" in dataset.attrs


def main() -> None:
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("spatialgh") / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (InputError, ConvergenceError, OSError) as error:
        sys.exit(f"Error: {error}")
