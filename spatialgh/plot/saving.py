"""Writing a figure."""

from pathlib import Path

from matplotlib.figure import Figure

from spatialgh.errors import check_choice
from spatialgh.files import PathLike, replacing
from spatialgh.files.guard import PICTURES

SOFTWARE = "spatialgh"


def save(figure: Figure, path: PathLike) -> None:
    """Write a figure as PNG, PDF, SVG or JPEG.

    Parameters
    ----------
    figure
        What any function here returned.
    path
        The file, whose ending gives its format.

    Examples
    --------
    >>> sg.plot.save(sg.plot.pit_histogram([0.1, 0.4, 0.7]), "pit.png")
    """
    check_choice("A picture's file ending", Path(path).suffix.lower(), PICTURES)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200, metadata={"Software": SOFTWARE} if draft.suffix.lower() == ".png" else None)


def is_own_png(path: Path) -> bool:
    """Whether `save` wrote this file. A picture whose name the user did not choose may replace only such a one."""
    with path.open("rb") as file:
        return b"tEXtSoftware\0" + SOFTWARE.encode() in file.read(1000)


def unit_label(units: str) -> str:
    """Units as a figure shows them."""
    return literal(units.replace("degC", "°C"))


def literal(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")
