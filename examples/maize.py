"""Global maize yield, on the split and the scale of the g-and-h regression paper.

    python examples/maize.py FOLDER network|gaussian|history|field [test]

FOLDER holds the yield_YEAR.nc4 files of the Global Dataset of Historical Yields (Iizumi 2019, CC BY 4.0). The years
1985, 1995 and 2005 validate, and the years after them test. 2015, the paper's fourth validation year, is left out: it
lies beyond the training years, unlike any test year. Scores are of the validation years unless `test` is given.
They leave out log(2 pi)/2, as the paper's do.
"""

import sys
import time
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr

import spatialgh as sg

YEARS, TEST_YEARS, PAPER_SD = np.arange(1981, 2015), (1986, 1996, 2006), 3.6786
TRAINING_YEARS = np.array([year for year in YEARS if year % 10 not in (5, 6)])
BANDWIDTHS = (1.0, 2.5, 6.0, 20.0)  # years


def read_yields(folder):
    """(cells, years), in units of the training years' sd."""
    grids = [xr.load_dataset(Path(folder) / f"yield_{year}.nc4")["var"] for year in YEARS]
    yields = xr.concat(grids, pd.Index(YEARS, name="year")).stack(cell=["lon", "lat"]).T.to_pandas().astype(float)
    yields = yields.where(yields > 0).dropna(how="all") / PAPER_SD
    return yields.rename(lambda lon: (lon + 180) % 360 - 180, level="lon")


def rows(yields):
    table = yields.stack().dropna().rename("y").reset_index()
    return table.assign(validates=table["year"] % 10 == 5, trend=(table["year"] - 1998) / 17)


def history(yields, year, rng):
    """What a cell's other training years say about one year.

    A year that validates or tests lacks one neighbour, so a training year is denied one too.
    """
    hidden = [year, year + rng.choice([-1, 1])] if year in TRAINING_YEARS else []
    others = np.setdiff1d(TRAINING_YEARS, hidden)
    logs, lags = np.log(yields[others].to_numpy()), others - year
    seen, logs = np.isfinite(logs), np.nan_to_num(logs)

    def line(width):
        weights = seen * (np.exp(-np.abs(lags) / width) + 1e-9) + 1e-30
        weights /= weights.sum(1, keepdims=True)
        centre, level = weights @ lags, np.vecdot(weights, logs)
        slope = np.vecdot(weights * (lags - centre[:, None]), logs) / (weights @ lags**2 - centre**2 + 2)
        return level - slope * centre, slope, weights

    base, slope, _ = line(6.0)
    residuals = (logs - base[:, None] - slope[:, None] * lags) * seen
    sizes = {f"size {width}": np.log(np.vecdot(line(width)[2], np.abs(residuals)) + 0.005) for width in BANDWIDTHS}
    spread = np.exp(sizes["size 6.0"])
    found = {f"line {width}": (line(width)[0] - base) / spread for width in BANDWIDTHS}
    found |= {f"skew {p}": np.nanquantile(np.where(seen, residuals, 0), p, axis=1) / spread for p in (0.1, 0.5, 0.9)}
    nearest = np.argsort(np.abs(lags + 0.1))[:4]
    found |= {f"near {k}": residuals[:, index] / spread for k, index in enumerate(nearest)}
    found = {name: np.arcsinh(values) for name, values in (found | {"slope": 5 * slope / spread}).items()}
    known = {"base": np.exp(base), "spread": spread * np.exp(base)}
    return pd.DataFrame(found | sizes | known, yields.index).assign(year=year)


def network(yields, family=sg.TukeyGH):
    """A network of place alone, with outputs for each parameter's level and for its change over the years."""
    net, trend = (
        sg.Neural(sg.Spherical(shortest=100, count=384), hidden=(256, 256, 256), name="network"),
        sg.Column("trend"),
    )
    parameters = net.outputs(family)
    for name, powers in (("loc", (1, 2)), ("scale", (1,))):
        parameters[name] += sum(trend**power * net[f"{name} trend {power}"] for power in powers)
    training = sg.Training(members=1, validation="validates", epochs=40, batch_size=512, learning_rate=2e-3)
    return sg.Model(y=sg.Observed(family, **parameters)), rows(yields), training


def with_history(yields, **copula):
    """A network of a cell's own history, which moves and stretches its local trend.

    It is not told the place, since it would then learn each region's weather in the training years by heart. The
    years at the ends, whose trends are extrapolations, serve as history only.
    """
    rng = np.random.default_rng(0)
    features = pd.concat([history(yields, year, rng) for year in YEARS[2:-2]]).reset_index()
    inputs = [name for name in features if name.startswith(("size", "line", "near", "skew", "slope"))]
    net, spread = sg.Neural(inputs, name="network"), sg.Column("spread")
    parameters = net.outputs(sg.TukeyGH) | {
        "loc": sg.Column("base") + spread * net["loc"],
        "scale": sg.log(spread) + net["scale"],
    }
    training = sg.Training(validation="validates", batch_size=512, learning_rate=1e-3, weight_decay=1.0)
    return sg.Model(y=sg.Observed(sg.TukeyGH, **parameters, **copula)), rows(yields).merge(features), training


def report(fit, table):
    predicted = fit.predict(table)["y"]
    pit, score = predicted.cdf(table["y"]), -predicted.log_prob(table["y"]).mean() - np.log(2 * np.pi) / 2
    shares = {p: round(float(np.mean(pit <= p)), 3) for p in (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)}
    print(f"Log score {score:.3f}; shares below the quantiles: {shares}", flush=True)
    return pit


def residual_field(yields, years):
    """In the eastern United States, half of the scored years' cells are revealed, and the rest predicted."""
    lon, lat = (yields.index.get_level_values(name) for name in ("lon", "lat"))
    yields = yields[(lon > -100) & (lon < -75) & (lat > 30) & (lat < 48)]
    field = sg.Matern(sg.Mesh.around(yields.index.to_frame(), edge=120), replicate="year")
    for copula in ({}, {"copula": field}):
        model, table, training = with_history(yields, **copula)
        hidden = table["year"].isin(years) & (np.random.default_rng(1).random(len(table)) < 0.5)
        unused = table["year"].isin(TEST_YEARS) & ~table["year"].isin(years)
        print(f"Field: {bool(copula)}")
        report(model.fit(table[~hidden & ~unused], training=training), table[hidden])


if __name__ == "__main__":
    yields, kind = read_yields(sys.argv[1]), sys.argv[2]
    years = TEST_YEARS if "test" in sys.argv[3:] else YEARS[YEARS % 10 == 5]
    if kind == "field":
        sys.exit(residual_field(yields, years))
    model, table, training = (
        with_history(yields)
        if kind == "history"
        else network(yields, {"gaussian": dist.Normal, "network": sg.TukeyGH}[kind])
    )
    start = time.perf_counter()
    fit = model.fit(table[~table["year"].isin(TEST_YEARS)], training=training)
    print(f"{fit}\nTrained in {time.perf_counter() - start:.0f} s")
    fit.save(f"maize_{kind}.nc")
    scored = table[table["year"].isin(years)]
    pit, last = report(fit, scored), scored["year"] == years[-1]
    sg.plot.save(sg.plot.pit_histogram(pit), f"maize_{kind}_pit.png")
    sg.plot.save(
        sg.plot.pit_map(pit[last], scored["lon"][last], scored["lat"][last], title=f"PIT, {years[-1]}"),
        f"maize_{kind}_map.png",
    )
