"""Writing a figure."""

from pathlib import Path

from matplotlib.figure import Figure

from spatialgh.errors import check_choice
from spatialgh.files import PathLike, replacing


def save(figure: Figure, path: PathLike) -> None:
    """Write a PNG, PDF, SVG or JPEG file, by the ending of `path`."""
    check_choice("A picture's file ending", Path(path).suffix.lower(), [".png", ".pdf", ".svg", ".jpg", ".jpeg"])
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200)


def literal(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")
