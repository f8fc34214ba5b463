"""Projects whose judges replay verdicts that a test wrote down."""

import html
import re

import orjson

from cascade_dag.report.figures import figures
from cascade_dag.report.page import render
from cascade_dag.store import human

JEV_FEE, UPSTREAM_FEE = 0.001, 0.1
SIMULATED = {role: {"provider": "simulated"} for role in ("jev", "upstream")}


def items(count, prefix, q, jev="good", upstream="good", labels=("good", "bad"), **columns):
    """Samples with their verdicts. None is a judge's failure."""
    first = {"error": "unreadable"}
    if q is not None:
        first = {"probabilities": {label: q if label == jev else (1 - q) / (len(labels) - 1) for label in labels}}
    second = {"label": upstream} if upstream else {"error": "refused"}
    verdicts = {"first": first | {"cost_usd": JEV_FEE}, "upstream": {"strong": second | {"cost_usd": UPSTREAM_FEE}}}
    return [{"id": f"{prefix}{i}", "text": f"words of {prefix}{i}", **verdicts, **columns} for i in range(count)]


def replay(project, samples, labelled=(), **settings):
    project.write("recorded", [*samples, *labelled], folder=".")
    project.write("day-1", samples)
    project.configure(judges={role: {"provider": "replay", "path": "recorded.jsonl"} for role in ("jev", "upstream")})
    if labelled:
        settings["labelled"] = project.write("gold", labelled, folder=".").name
    project.workload(**settings)


def simulate(project, samples, **settings):
    project.write("day-1", samples)
    project.configure(judges=SIMULATED)
    project.config["workloads"]["w"] |= dict.fromkeys(settings)
    project.workload(**settings)


def review(project, labels):
    """Human labels, by id."""
    contents = dict(project.sql("SELECT sample_id, content FROM cascade_samples"))
    with project.cascade() as cascade, cascade.store.write() as db:
        human.add(db, "w", cascade.rubric.meaning, {contents[key]: (label, "ada") for key, label in labels.items()})


def as_json(project):
    with project.cascade() as cascade:
        return orjson.loads(orjson.dumps(figures(cascade)))


def report(project):
    """The figures, and the words of their page."""
    found = as_json(project)
    words = " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", render(found), flags=re.S)).split())
    assert not re.search(r"\b(None|nan)\b", words)
    return found, words


def values(row, *names):
    return [row[name] and row[name]["value"] for name in names]
