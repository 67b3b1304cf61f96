"""Default fits of small models against their exact posteriors."""

import numpy as np
import pytest

from tests.trial import draws, families, references

pytestmark = pytest.mark.slow


def misses(shares, inside, below_median):
    """The names whose 90% interval or median has a share of the exact posterior beyond these bounds, over all rows."""
    found = {name: (np.mean(high - low), np.mean(np.abs(middle - 0.5))) for name, (low, middle, high) in shares.items()}
    return {
        name: f"the interval holds {held:.2f}, and the median is {off:.2f} off"
        for name, (held, off) in found.items()
        if not (inside[0] < held < inside[1] and off < below_median)
    }


@pytest.mark.parametrize(
    ("rows", "design"), [(30, draws.even), (45, draws.clustered), (60, draws.repeated)], ids=["30", "45", "60"]
)
def test_a_gaussian_field_agrees_with_dense_quadrature(rows, design):
    shares = references.shares_below(*references.by_quadrature(0, rows, design))
    assert not misses(shares, inside=(0.84, 0.95), below_median=0.1)


@pytest.mark.parametrize("surfaces", [1, 2], ids=["scale", "scale and shape"])
@pytest.mark.parametrize("family", families.HEAVY, ids=lambda family: family.name)
def test_heavy_tailed_noise_around_a_field_agrees_with_plain_nuts(family, surfaces):
    """The bounds allow for the error of about a hundred effective draws."""
    varying = [parameter.name for parameter in family.parameters[1 : 1 + surfaces]]
    shares = references.shares_below(*references.by_nuts(0, family, varying))
    assert not misses(shares, inside=(0.78, 0.98), below_median=0.2)
