import pytest

from spatialgh.compiler.defaults import DEFAULTS

WIDTHS = ["location_width", "linked_location_width", "modest_spread", "modest_width", "sd_limit", "range_limit"]
WIDTHS += ["rho_width", "stretch_width", "profile_spread", "profile_width"]


@pytest.fixture
def halve_defaults(monkeypatch):
    """A function that halves the widths of the default priors, as a later release might."""

    def halve():
        for name in WIDTHS:
            monkeypatch.setitem(vars(DEFAULTS), name, getattr(DEFAULTS, name) / 2)

    return halve
