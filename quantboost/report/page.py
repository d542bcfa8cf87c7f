"""The report as one self-contained HTML page."""

import base64
import io
import json
from typing import Any

import jinja2

from quantboost.report.figures import all_figures
from quantboost.report.results import Results
from quantboost.report.tables import all_tables, did_the_audit_pass, does_it_earn, does_it_predict
from quantboost.wording import counted


def _embedded(figure: Any) -> str:
    picture = io.BytesIO()
    figure.savefig(
        picture,
        format="svg",
        metadata={"Date": None, "Creator": None, "Type": None, "Format": None},
    )
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def render(results: Results) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quantboost.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "embedded": _embedded,
        "counted": counted,
        "compact": lambda value: json.dumps(value, ensure_ascii=False),
    }
    answers = {
        model: (
            does_it_predict(results, model),
            does_it_earn(results, model),
            did_the_audit_pass(results),
        )
        for model in results.forecast
    }
    return environment.get_template("report.html.j2").render(
        **results.summary, answers=answers, tables=all_tables(results), figures=all_figures(results)
    )
