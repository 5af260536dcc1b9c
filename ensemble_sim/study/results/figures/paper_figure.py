"""How a finished figure is saved to a file, and shown in a notebook."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ensemble_sim.study.results.figures.style import styled

_NO_LAYOUT: dict[Any, Any] = {"figure.autolayout": False, "figure.constrained_layout.use": False}


class PaperFigure(Figure):
    """A figure that is saved with fonts that journals accept, and that a notebook shows once."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def freeze_layout(self) -> None:
        """Lay the panels out for good. Otherwise every save draws the figure twice."""
        if engine := self.get_layout_engine():
            with styled():
                engine.execute(self)
            with matplotlib.rc_context(_NO_LAYOUT):
                self.set_layout_engine(None)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # A notebook shows a cell's value, and then every figure that is still open. This figure is
        # being shown as a value, so it is closed to keep it from appearing twice.
        if self.canvas.manager and "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)
        return {}
