"""The files that ``--plot`` writes."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from samebits._core.outputs import write_whole
from samebits._core.printable import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_plot_format(path: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    if _format(path) not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:
        raise ValueError(
            f"{printable(path)}: cannot tell the picture's format. End it in .png, .svg or .pdf."
        )


def save_plot(figure: "Figure", path: Path) -> None:
    figure.savefig(picture := io.BytesIO(), format=_format(path))
    write_whole(path, picture.getvalue())


def _format(path: Path) -> str:
    return path.suffix[1:].lower()
