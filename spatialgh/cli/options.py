"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = Annotated[
    list[Path],
    Argument(
        metavar="PATH...",
        help="Station files, folders or archives: GHCN-Daily, NCEI, GSOD, ECA&D, DWD, KNMI, BoM, Meteostat, "
        "RClimDex, climatol, CF NetCDF, Zarr, or your own CSV, Excel or Parquet tables. A table of stations, with "
        "their coordinates, is one more path.",
    ),
]
Units = Annotated[str | None, Option(help="degC, degF, K or 0.1degC, for files that do not state their units.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=HEADER,...",
        help="What your files call date (or year, month and day), tmax, tmin, tmean, station_id, station_name, lon, "
        "lat, elevation, element, value or units. For example: date=fecha,tmax=MAX.",
    ),
]
Encoding = Annotated[str | None, Option(help="That of the text files, such as cp1252 or utf-16. Default: UTF-8.")]
Years = Annotated[str | None, Option(help="The period, such as 1981-2010. Default: all the years of the data.")]
QualityControl = Annotated[
    bool,
    Option(
        help="Masks stuck sensors, zeros for missing values, repeated months and values that the neighbours "
        "contradict. A fit also leaves out a station whose climate does not suit its elevation or place."
    ),
]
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
