"""One self-contained HTML page about a station fit."""

import base64
import io
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from spatialgh.climate.fit import StationFit
from spatialgh.climate.products.validation import station_scores
from spatialgh.climate.spatial.network import column_name
from spatialgh.compiled import in_float64
from spatialgh.files import PathLike, check_writable, replacing
from spatialgh.files.writers import check_not_zarr
from spatialgh.geo.sea import describe_sea
from spatialgh.plot.maps import climatology_map
from spatialgh.plot.models import pit_histogram
from spatialgh.plot.stations import station_figure

SHOWN_STATIONS = 3
SHOWN = (
    "The longest, a middling and the shortest record. "
    "The dots are each month's observed 5%, 25%, 50%, 75% and 95% quantiles."
)
PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222}}
img {{max-width: 100%}} p {{white-space: pre-line}} h2 {{border-bottom: 1px solid #ccc; margin-top: 1.6em}}
div {{max-height: 24em; overflow: auto}} table {{border-collapse: collapse; font-size: 14px}}
td, th {{padding: .15em .7em; text-align: right; border-bottom: 1px solid #eee}}
thead th {{position: sticky; top: 0; background: #f4f4f4}}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


@in_float64
def report(fit: StationFit, path: PathLike, at: Any = None, *, outlines: bool = True) -> None:
    """Write the data, maps with their uncertainty, station fits, breaks, calibration, left-out scores and checks.

    The page shows no daily value, so it can be handed on.

    Parameters
    ----------
    fit
        A station fit.
    path
        The HTML file to write.
    at
        The places of the maps, as for `StationFit.climatology`. Default: the stations.
    outlines
        Whether to draw coasts and borders, which are downloaded once.

    Examples
    --------
    >>> sg.plot.report(station_fit, "fit.html", outlines=False)
    """
    check_not_zarr(path)
    check_writable(path, fit.path, fit.inputs, at)
    stations, climatology = fit.stations, fit.climatology(at)
    known = [month for month in (1, 7, 4, 10) if climatology["mean_mean"].sel(month=month).notnull().any()][:2]
    sections = {
        "The fit": [_text(fit)],
        "Checks": [_text(fit.check())],
        "Maps": [_picture(climatology_map(climatology, month, outlines=outlines)) for month in known],
        "The data, and what was masked": [
            _text(fit.reading),
            _table(stations.drop(columns=column_name("step", fit.covariates))),
        ],
        "Breaks": [_breaks(fit)],
    }
    if sea := describe_sea(climatology):
        sections["Maps"].append(_text(sea))
    if not fit.has_days:
        sections["Station fits"] = [_text("These, and left-out scores, need the daily values, which are not at hand.")]
    else:
        sections["Station fits"] = [_text(SHOWN), *_station_fits(fit)]
    if fit.has_days and len(stations) > 2:
        scores, units = fit.cross_validate(), fit.variables[0].units.replace("degC", "°C")
        sections["Stations left out"] = [
            _text(
                f"The days of {scores.rows['station_id'].nunique()} stations, each predicted without its own data. "
                f"Lower scores are better. The coverage is of 90% intervals. CRPS and RMSE are in {units}."
            ),
            _table(scores.summary().reset_index()),
        ]
        sections["Calibration"] = [
            _text(
                "The share of those days below each predicted quantile, and their PIT histogram, which should be flat."
            ),
            _table(scores.quantile_coverage().reset_index()),
            _picture(pit_histogram({name: rows["pit"] for name, rows in scores.rows.groupby("variable")})),
        ]
    body = "\n".join(f"<h2>{name}</h2>\n" + "\n".join(parts) for name, parts in sections.items())
    with replacing(path) as draft:
        draft.write_text(PAGE.format(title=escape(climatology.attrs["title"]), body=body), "utf-8")


def _breaks(fit: StationFit) -> str:
    if fit.breaks.empty:
        return _text("No break was taken out. `spatialgh fit --breaks detect` looks for them.")
    return _table(fit.breaks.filter(regex="station_id|date|source|probability|step(_sd)?$"))


def _station_fits(fit: StationFit) -> list[str]:
    shared = set.intersection(*(set(records.ids) for records in fit.records.values()))
    days, pictures = column_name("days", fit.covariates), []
    ordered = fit.stations.query("station_id in @shared").sort_values(days, ascending=False)
    for index in np.unique(np.linspace(0, len(ordered) - 1, SHOWN_STATIONS).astype(int)) if shared else ():
        place, frames = ordered.iloc[[index]], []
        for name, records in fit.records.items():
            rows = np.flatnonzero(records.ids == place["station_id"].item())
            frames.append(next(station_scores(fit.parts[name], records, rows, 0, 0.9)).assign(variable=name))
        pictures.append(_picture(station_figure(fit, place, pd.concat(frames), days=False)))
    return pictures


def _text(value: object) -> str:
    return f"<p>{escape(str(value))}</p>"


def _table(table: pd.DataFrame) -> str:
    return f"<div>{table.to_html(index=False, border=0, na_rep='', float_format='{:.3f}'.format)}</div>"


def _picture(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    description = escape(figure.get_suptitle() or "Histogram")
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
