"""Self-contained HTML pages."""

import base64
import io
import json
from typing import TYPE_CHECKING, Any

import jinja2

from quantboost.files import BLANK_SEAL, sealed
from quantboost.report.figures import all_figures
from quantboost.report.tables import all_tables
from quantboost.runs.saved import SavedRun
from quantboost.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_METADATA = dict.fromkeys(("Date", "Creator", "Type", "Format"))


def _embedded(figure: "Figure") -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def draw_page(template: str, **values: Any) -> bytes:
    """A `template` filled in with `values`, and sealed, so that we can tell it from a user's."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quantboost.report", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "embedded": _embedded,
        "counted": counted,
        "compact": lambda value: json.dumps(value, ensure_ascii=False),
    }
    page = environment.get_template(template).render(**values, seal=BLANK_SEAL)
    return sealed(page.encode())


def draw_report(run: SavedRun) -> bytes:
    """The report of a `run`."""
    sections = {key: value for key, value in run.summary.items() if key != "seal"}
    return draw_page("report.html.j2", **sections, tables=all_tables(run), figures=all_figures(run))
