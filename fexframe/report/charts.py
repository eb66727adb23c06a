"""Creates matplotlib figures in one style, and renders them for a report."""

import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fexframe.report.page import ReportImage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The Okabe-Ito palette, which is distinguishable with a colour vision deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


@contextlib.contextmanager
def create_figure(width: float = 6.4, height: float = 4.0) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches; call `render_chart` within the context."""
    import matplotlib  # takes 0.5 s, which a cached report avoids
    from matplotlib.figure import Figure

    with matplotlib.rc_context():
        matplotlib.rc("axes", prop_cycle=f"cycler('color', {list(COLOURS)})")
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("font", size=9)
        matplotlib.rc("legend", frameon=False)
        matplotlib.rc("svg", hashsalt="fexframe")  # makes the output deterministic
        matplotlib.rc("text", parse_math=False)  # a `$` in a label is literal
        yield Figure((width, height), layout="constrained")


def render_chart(figure: Figure, name: str, caption: str) -> ReportImage:
    """Return `figure` as SVG with `caption`. A run also saves it in `figures/` as `name`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return ReportImage(buffer.getvalue(), ".svg", caption, name)
