import shutil

import pytest

import quantboost as qb

NAME = "<img src=x onerror=alert(1)> $\\bad$ _"
OLS = {"ols": {"kind": "linear"}}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("file", ["report.html", "comparison.html"])
def test_the_page_is_whole_offline_and_names_stay_text(study, file, tmp_path):
    from playwright.sync_api import sync_playwright

    sections = {"title": NAME, "models": {NAME: {"kind": "smooth"}, "ols": {"kind": "linear"}}}
    results = qb.run_study(
        study(features={NAME: {"kind": "column", "column": "value", "delay": 0}}, **sections),
        tmp_path,
        name=NAME,
    )
    title = NAME
    if file == "comparison.html":
        results = qb.compare([qb.run_study(study(models=OLS), tmp_path, name="plain"), results])
        results.write_html(tmp_path / file)
        title = f"{NAME} against plain"
    address, events = (tmp_path / file).as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 375, "height": 700}
        )
        page.on(
            "request", lambda request: request.url.startswith("data:") or events.append(request.url)
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.goto(address)
        assert events == [address]
        assert page.inner_text("h1") == title
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [
            True
        ] * len(results.figures())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_luck_is_called_luck(study, tmp_path):
    noise = qb.run_study(
        study(qb.synthetic_market(30, 700, strength=0), models={"ols": {"kind": "linear"}}),
        tmp_path,
    )
    assert "Not distinguishable from luck" in noise.html()
    assert not noise.forecast["ols"]["predicts"] and not noise.trading["ols"]["earns"]


def test_a_notebook_gets_the_pages_tables_and_figures(results):
    assert (
        results.tables()["trading"]["smooth"][4]
        == f"{results.trading['smooth']['net']['sharpe']:.2f}"
    )
    assert results.figures()["Capacity"]._repr_png_().startswith(b"\x89PNG")
