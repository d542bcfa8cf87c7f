"""The figure class, apart from the rest because importing it loads matplotlib."""

import io

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """Shows itself in a notebook even if pyplot has never been loaded."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=120)
        return picture.getvalue()
