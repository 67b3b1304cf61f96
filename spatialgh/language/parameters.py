"""A family with an expression for each of its parameters."""

from collections.abc import Mapping
from typing import Any

import numpyro.distributions as dist

from spatialgh.errors import InputError, check_choice
from spatialgh.language.effects import Constant
from spatialgh.language.expressions import Expression, expression
from spatialgh.language.families import family_class, parameter_names, usual_link
from spatialgh.language.links import LINKS, Link
from spatialgh.language.neural import with_separate_outputs
from spatialgh.storage.kinds import stored

type Given = Expression | float | dist.Distribution | None
"""A family's parameter: an expression, a known value, a prior, or None for an estimated constant."""

FIELDS = ("family", "link_names", "parameters", "links")


@stored("marginal", fields=FIELDS)
class Parametrised:
    """A family with its `parameters` as expressions on their `links`. The location comes first."""

    def __init__(self, family: Any, links: Mapping[str, str] | None, parameters: Mapping[str, Any]) -> None:
        self.family = family_class(family, parameters)
        names = parameter_names(self.family)
        self.link_names = dict(links or {})
        for name in (*parameters, *self.link_names):
            check_choice(f"A parameter of {self.family.__name__}", name, names)
        self.parameters = with_separate_outputs({name: self._expression(name, parameters.get(name)) for name in names})
        self.links = {name: self._link(name) for name in names}

    def _expression(self, name: str, given: Any) -> Expression:
        if isinstance(given, dist.Distribution):
            self.link_names[name] = "identity"
            return Constant(prior=given)
        value = Constant() if given is None else expression(given)
        if value.terms() and self.family.arg_constraints[name].is_discrete:
            raise InputError(f"{name} must be known: give a number or sg.Column(...).")
        check_choice(f"The link of {name}", self.link_names.get(name, "identity"), LINKS)
        return value

    @property
    def location(self) -> str:
        return next(iter(self.parameters))

    def link(self, name: str) -> Link:
        return self.links[name]

    def _link(self, name: str) -> Link:
        if not self.parameters[name].terms():
            return Link()
        usual = usual_link(self.family, name)
        chosen = self.link_names.get(name, usual.name)
        return Link() if chosen == "identity" else Link(chosen, usual.shift, usual.scale)

    def value(self, name: str) -> Expression:
        """Return a parameter on its own scale."""
        return self.link(name).expression(self.parameters[name])
