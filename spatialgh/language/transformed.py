"""Fields of variance 1, and their pointwise maps to a g-and-h or POQ marginal."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpyro.distributions as dist

from spatialgh.distributions import POQ, TukeyGH
from spatialgh.errors import InputError
from spatialgh.language.effects import Constant
from spatialgh.language.expressions import Expression, Number, Operation, Term, expression, summands
from spatialgh.language.parameters import Given, Parametrised
from spatialgh.storage.kinds import stored


@stored("unit_field", fields=("given", "fields", "factors", "shares", "value"))
class UnitField:
    """A field, or a sum of fields, scaled to a variance of exactly 1 at every row.

    In a plain sum each field but the last takes an estimated share of the variance that the earlier ones
    leave, and all splits are equally likely. If any field has a factor, the factors set the proportions.
    """

    def __init__(self, given: Expression) -> None:
        self.given = expression(given)
        pairs = [_field_and_factor(part) for part in summands(self.given)]
        self.fields, self.factors = [field for field, _ in pairs], [factor for _, factor in pairs if factor]
        self.shares: list[Constant] = []
        if len({field.key for field in self.fields}) < len(pairs):
            raise InputError(f"A field occurs twice in {self.given!r}.")
        if self.factors:
            weights = [factor or Number(1.0) for _, factor in pairs]
            total = reduce(add, (weight * field for weight, field in zip(weights, self.fields, strict=True)))
            self.value: Expression = total / reduce(add, (weight * weight for weight in weights)) ** 0.5
            return
        self.value = self.fields[-1]
        for later, field in enumerate(reversed(self.fields[:-1]), 1):
            share = Constant(prior=dist.Beta(1.0, float(later), validate_args=False), key=f"{field.key}.share")
            self.shares.insert(0, share)
            self.value = share**0.5 * field + (1 - share) ** 0.5 * self.value


def _field_and_factor(part: Expression) -> tuple[Term, Expression | None]:
    """In a product of two latent terms, a smooth function is the factor."""
    pieces = list(part.arguments) if isinstance(part, Operation) and part.name == "multiply" else [part]
    fields = [piece for piece in pieces if isinstance(piece, Term) and piece.latent]
    fields = [field for field in fields if not field.smooth] or fields
    if len(fields) != 1:
        raise InputError(
            "A transformed field or a copula is a latent term, such as sg.Matern, sg.AR1 or sg.IID, or a sum of them, "
            f"not {part!r}. Put levels and covariates into the marginal's parameters."
        )
    if getattr(fields[0], "sd", None) not in (None, 1):
        raise InputError(f"{fields[0]!r} has variance 1 here, so leave out its sd. The marginal's scale sets the size.")
    return fields[0], next((piece for piece in pieces if piece is not fields[0]), None)


@stored("transformed", fields=("name", "arguments", "field", "marginal", "label"))
class Transformed(Operation):
    """F^-1(Phi(u)): a field u of variance 1 with the marginal distribution F, for use in any expression.

    Parameters
    ----------
    field
        A latent term such as `sg.Matern`, or a sum of them. An `sg.IID` with a level for each row is a nugget
        inside the transform, and is integrated out by quadrature.
    family
        `sg.TukeyGH` or `sg.POQ`.
    name
        What `summary` and `evaluate` call it. Default: the family's name.
    links, **parameters
        The family's links and parameters, as for `sg.Observed`.

    Examples
    --------
    >>> sg.Transformed(sg.AR1("date"), sg.TukeyGH, g=0.5, h=dist.HalfNormal(0.1))
    Transformed(AR1(date), TukeyGH)
    """

    field: UnitField
    marginal: Parametrised
    label: str

    def __init__(
        self,
        field: Expression,
        family: type[TukeyGH | POQ],
        *,
        name: str | None = None,
        links: Mapping[str, str] | None = None,
        **parameters: Given,
    ) -> None:
        if family is not TukeyGH and family is not POQ:
            raise InputError(f"sg.Transformed takes a field, and then the class sg.TukeyGH or sg.POQ, not {family!r}.")
        self.field, self.marginal = UnitField(field), Parametrised(family, links, parameters)
        self.label = name or family.__name__
        super().__init__(family.__name__, (self.field.value, *map(self.marginal.value, self.marginal.parameters)))

    def __repr__(self) -> str:
        return f"Transformed({self.field.given!r}, {self.name})" if self.label == self.name else self.label


def transforms(*expressions: Expression) -> list[Transformed]:
    """Return the transformed fields in some expressions, each once."""
    found = (part for whole in expressions for part in whole.parts() if isinstance(part, Transformed))
    return list({tuple(term.key for term in part.terms()): part for part in found}.values())
