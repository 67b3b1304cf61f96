"""Latent terms: what a user writes, and what resolves to a latent model when the data are known."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from spatialgh.errors import InputError
from spatialgh.language.context import TermContext
from spatialgh.language.expressions import Term, as_names, one_name
from spatialgh.language.priors import Setting, sd_prior
from spatialgh.latent.blocks import Block
from spatialgh.latent.groups import Groups
from spatialgh.latent.protocol import LatentModel
from spatialgh.latent.standardised import Standardised
from spatialgh.latent.validation import proper
from spatialgh.tables import Table


class LatentTerm(Term):
    """The base of every term that is a standard deviation times a `LatentModel`.

    A subclass is a frozen dataclass, with no decorator. It holds the user's arguments, and defines `model`.

    Parameters
    ----------
    sd
        A number to fix the standard deviation, or its prior. The default is `sd_prior(3 * s)`, where s is the
        data's standard deviation for a location, and between 0.1 and 1 for a parameter on a link scale.
        s is at most twice what offsets and linear effects leave of that standard deviation.
    replicate
        A column, or several. Each of their levels gets an independent copy of the term.
    name
        What `summary` and `evaluate` call the term.
    key
        Terms with one key are the same random variable. Leave it out, and each term gets a new one.

    Examples
    --------
    >>> class Months(sg.LatentTerm):
    ...     column: str
    ...
    ...     def model(self, table, context):
    ...         return sg.AR1(self.column, step=1).model(table, context)
    >>> sg.Constant() + Months("month", replicate="station")
    Constant() + Months(month, station)
    """

    _: KW_ONLY
    sd: Setting = None
    replicate: str | Sequence[str] | None = None
    latent = True

    def model(self, table: Table, context: TermContext) -> LatentModel:
        """Return the term's latent model. This is called once for a fit, and the result is what a fit stores.

        Parameters
        ----------
        table
            The rows of the fit, with the term's columns.
        context
            Where the term stands. Its method `parameter` makes the model's parameters.
        """
        raise NotImplementedError(f"{type(self).__name__} must define its model.")

    def design_columns(self) -> list[str]:
        """Return the columns that the model reads. By default that is the one in the attribute `column`."""
        if not hasattr(self, "column"):
            raise InputError(f"{type(self).__name__} needs an attribute `column`, or a method `design_columns`.")
        return [one_name(self.column)]

    def columns(self) -> list[str]:
        return [*self.design_columns(), *(as_names(self.replicate) if self.replicate else ())]

    def resolve(self, table: Table, context: TermContext) -> Block:
        return self._block(table, context, [self.model(table, context)], self.sd)

    def _block(self, table: Table, context: TermContext, models: list[LatentModel], setting: Setting) -> Block:
        copies = [Groups.of(table, as_names(self.replicate))] if self.replicate else []
        spread = min(context.spread, 2 * context.unexplained)
        default = sd_prior(context.defaults.sd_limit * spread, context.defaults.surprise)
        # A surface on the scale or shape starts flat, or it would stand in for what the location has yet to learn.
        sd = 1.0 if context.unit else context.parameter("sd", setting, default, spread / (10 if context.outer else 2))
        factors = [proper(model, context.name) for model in copies + models]
        for index, factor in enumerate(factors):
            if context.unit and factor.parameters and not factor.closed_form:
                factors[index] = Standardised(factor, factor, parameters=factor.parameters)
        block = Block(context.name, tuple(factors), sd, context.unit)
        if len({parameter.name for parameter in block.outer}) < len(set(block.outer)):
            raise InputError(f'Two parameters of {context.name} have one name. "sd" is taken by the term itself.')
        return block
