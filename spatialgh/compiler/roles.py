"""The latent terms that Laplace's method must not treat like the rest.

A *private* term has one value for each row and passes through a transform. No amount of data makes such a
value Gaussian, so it is integrated out by quadrature.

A *reshaping* term multiplies another latent term, or sets the scale or shape of its transform. The joint mode
of the two is wrong, so the other is integrated out first.
"""

from collections.abc import Iterator, Mapping

from spatialgh.compiler.layout import Layout
from spatialgh.language.expressions import Expression, Operation
from spatialgh.language.observed import Observed, PointProcess
from spatialgh.language.transformed import Transformed, transforms
from spatialgh.tables import Table

POSITIVE = ("exp", "softplus", "sigmoid", "normal_cdf")


def private_terms(model: Mapping[str, Observed], tables: Mapping[str, Table], layout: Layout) -> dict[str, str]:
    """Return the key of each observed column's private term, if it has one."""
    used = {name: {t.key for value in o.values() for t in value.terms()} for name, o in model.items()}
    found: dict[str, str] = {}
    for name, observed in model.items():
        for field in (field for part in transforms(*observed.values()) for field in part.field.fields):
            alone = sum(field.key in keys for keys in used.values()) == 1 and not isinstance(observed, PointProcess)
            block = layout.blocks[field.key]
            independent = all(factor.independent for factor in block.factors)
            if alone and independent and block.design(tables[name]).sum(0).max() <= 1:
                found.setdefault(name, field.key)
    return found


def reshaping_terms(model: Mapping[str, Observed], layout: Layout) -> frozenset[str]:
    latent = set(layout.blocks) - set(layout.private.values())

    def keys(*parts: Expression) -> set[str]:
        return {term.key for part in parts for term in part.terms()} & latent

    def rank(factor: Expression) -> tuple[bool, int]:
        """Return the factor that stays inner is linear if possible, and has the more coefficients."""
        linear = not (isinstance(factor, Operation) and factor.name in POSITIVE)
        return linear, sum(layout.blocks[key].size for key in keys(factor))

    def pairs(part: Expression) -> Iterator[tuple[set[str], set[str]]]:
        if isinstance(part, Transformed):
            yield keys(part.arguments[0]), keys(*part.arguments[2:])
        elif isinstance(part, Operation) and part.name in ("multiply", "divide", "power"):
            main, other = sorted(part.arguments, key=rank, reverse=True) if part.name == "multiply" else part.arguments
            yield keys(main), keys(other)

    parts = (part for observed in model.values() for value in observed.values() for part in value.parts())
    found = frozenset(key for part in parts for main, other in pairs(part) if main - other for key in other)
    return found if found != latent else frozenset()
