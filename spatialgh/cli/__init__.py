"""The command line. Each command imports what it needs when it runs, which keeps --help quick."""

import atexit
import gc
import logging
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from spatialgh.cli import products, stations
from spatialgh.errors import ConvergenceError, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

COMMANDS: dict[str, Any] = {
    "demo": stations.demo,
    "download": stations.download,
    "read": stations.read,
    "fit": stations.fit,
    "climatology": products.climatology,
    "map": products.draw_map,
    "station": products.station,
    "homogenise": stations.homogenise,
    "simulate": products.simulate,
    "report": products.report,
    "export": products.export,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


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
    _print_notices(context)
    if scheduler:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("A cluster needs Dask: pip install 'spatialgh[dask]'.") from error
        context.with_resource(Client(scheduler))


def _print_notices(context: typer.Context) -> None:
    """What the library logs, such as where a fit's daily values went, is part of a command's output."""
    logger, handler = logging.getLogger("spatialgh"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))


def _ensure_home() -> None:
    try:
        Path.home()
    except RuntimeError:  # a container's user may have no home, and cartopy cannot be imported without one
        home = tempfile.TemporaryDirectory()
        atexit.register(home.cleanup)
        os.environ["HOME"] = home.name


def main() -> None:
    # Importing JAX and numba makes very many objects. Searching them for cycles, then and at the exit, takes 1.5 s.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _ensure_home()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (InputError, ConvergenceError, OSError) as error:
        sys.exit(f"Error: {error}")
