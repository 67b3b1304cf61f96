"""Independent effects of groups."""

from collections.abc import Sequence

from spatialgh.language.context import TermContext
from spatialgh.language.expressions import as_names
from spatialgh.latent.groups import Groups
from spatialgh.latent.term import LatentTerm
from spatialgh.storage.kinds import stored
from spatialgh.tables import Table


@stored("term.iid")
class IID(LatentTerm):
    """An independent normal effect for each level of a column. A prediction may have new levels.

    Parameters
    ----------
    column
        The column, or several, each combination of whose values is a level.
    sd, replicate, name, key
        Its standard deviation, the columns whose levels get independent copies, its name in results, and its
        identity. See `LatentTerm`.

    Examples
    --------
    >>> sg.IID(["station", "year"], sd=sg.sd_prior(2))
    IID(station, year)
    """

    column: str | Sequence[str]

    def design_columns(self) -> list[str]:
        return list(as_names(self.column))

    def model(self, table: Table, context: TermContext) -> Groups:
        return Groups.of(table, as_names(self.column))
