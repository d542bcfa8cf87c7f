"""Run the benchmarks, or those named, and write their tables into docs/performance.md."""

import inspect
import re
import sys
from pathlib import Path

import quantboost as qb
from benchmarks import (
    accuracy,
    boosters,
    false_alarms,
    gallery,
    interfaces,
    leaks,
    pipeline,
    studies,
    trials,
)
from benchmarks.common import friedman

PAGE = Path(__file__).parents[1] / "docs/performance.md"
BENCHMARKS = {
    "Smooth trees: time per tree": boosters.smooth_per_tree,
    "Smooth trees: a whole fit": boosters.smooth_whole_fit,
    "Smooth trees: size and memory": boosters.smooth_scaling,
    "Smooth trees: accuracy": accuracy.accuracy,
    "DART: speed": boosters.dart_speed,
    "DART: memory": boosters.dart_memory,
    "DART: dropout with smooth trees": accuracy.smooth_dropout,
    "Beside a busy process": boosters.busy_machine,
    "Reading a CSV": pipeline.reading,
    "As-of reads": pipeline.as_of_reads,
    "As-of reads: size and memory": pipeline.as_of_scaling,
    "Splitting": pipeline.splitting,
    "Backtest and rank IC": pipeline.evaluation,
    "Awkward matrices": interfaces.awkward_matrices,
    "Every feature": interfaces.every_feature,
    "The demo": studies.demo,
    "A large study": studies.large_study,
    "False claims of skill": gallery.claims_of_skill,
    "True signals found": gallery.power,
    "Trials and luck": trials.trials_and_luck,
    "Leaks in ready columns": leaks.leaks_stopped,
    "False alarms of the timing screen": false_alarms.timing_screen_alarms,
}


def write_section(title: str, body: str) -> None:
    opening, *sections = re.split(r"^## ", PAGE.read_text("utf-8"), flags=re.MULTILINE)
    bodies = {
        name: text.strip() for name, _, text in (each.partition("\n") for each in sections)
    } | {title: body}
    parts = [f"## {name}\n\n{bodies[name]}" for name in BENCHMARKS if name in bodies]
    PAGE.write_text("\n\n".join([opening.strip(), *parts]) + "\n", "utf-8")


def main(names: list[str]) -> None:
    titles = {function.__name__: title for title, function in BENCHMARKS.items()}
    if unknown := set(names) - set(titles):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(titles)}")
    X, y = friedman(500, 10)
    for model in (qb.SmoothBoostRegressor(), qb.DartRegressor()):  # compile before any timing
        model.fit(X, y).predict(X)
    for name in names or titles:
        function = BENCHMARKS[titles[name]]
        body = f"`{name}`. {inspect.getdoc(function)}\n\n{function()}"
        print(body, end="\n\n", flush=True)
        write_section(titles[name], body)


main(sys.argv[1:])
