"""Land-surface temperature under clouds: the competition of Heaton et al. (2019), on NASA's MODIS data.

    python examples/heaton.py satellite.csv [validate]

The table has `Lon`, `Lat`, the training values `MaskTemp`, and `TrueTemp`. With `validate`, the test values are not
used: the clouds are turned upside down, and the training pixels under them are predicted. Such masks chose the model.
"""

import sys
import time

import numpyro.distributions as dist
import pandas as pd

import spatialgh as sg

COORDS = ("Lon", "Lat")


def temperature_model(pixels):
    """A smooth field on every pixel and a rough one on every fourth. Both are stretched, with a varying sd."""
    fine = sg.Mesh.from_grid(pixels, COORDS, margin=10)
    coarse = sg.Mesh.from_grid(pixels, COORDS, every=4, margin=250)
    detail = sg.Matern(fine, smoothness=2, anisotropy=True, sd=sg.Cosines(COORDS, size=30), name="detail")
    broad = sg.Matern(coarse, smoothness=0.5, anisotropy=True, sd=sg.Cosines(COORDS, size=10), name="broad")
    # The data show no noise beyond their rounding, to 0.02 degrees.
    return sg.Model(temperature=sg.Observed(dist.Normal, loc=sg.Constant() + detail + broad, scale=0.01))


def split(pixels, validate):
    """The training and the test pixels."""
    cloudy = pixels["MaskTemp"].isna().to_numpy()
    held = cloudy.reshape(pixels["Lat"].nunique(), -1)[::-1].ravel() if validate else cloudy
    table = pixels.assign(temperature=pixels["MaskTemp" if validate else "TrueTemp"]).dropna(subset="temperature")
    return table[~held[table.index]], table[held[table.index]]


if __name__ == "__main__":
    start, pixels = time.perf_counter(), pd.read_csv(sys.argv[1])
    train, test = split(pixels, "validate" in sys.argv[2:])
    fit = temperature_model(pixels).fit(train, "map")
    scores = fit.score(test)
    errors = scores.rows["observed"] - scores.rows["mean"]
    print(fit, scores, f"MAE {errors.abs().mean():.3f}, in {time.perf_counter() - start:.0f} s", sep="\n")
