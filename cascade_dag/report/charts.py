"""The report's charts, as SVG data URIs. The user's own text is left to the page, which escapes it."""

import base64
import io
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

INK, MUTED, RULE = "#1c2430", "#5d6877", "#e2e6ec"
BLUE, ORANGE, GREEN = "#2563b0", "#c2610c", "#1d7a58"
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.hashsalt": "cascade",  # the same figures give the same bytes
}


def charts(figures: dict[str, Any]) -> dict[str, str]:
    """Those that the figures allow, by name."""
    agreement = bool(figures["accuracy"]) and figures["accuracy"][0]["truth"] == "upstream"
    right = "Agreement with upstream" if agreement else "Accuracy"
    wrong = "Disagreement among accepted" if agreement else "Errors among accepted"
    wanted = {
        "cost": (_accuracy_against_cost, figures["trade_off"], right),
        "risk": (_risk_against_coverage, figures["trade_off"], wrong),
        "reliability": (_reliability, figures["calibration"], right),
        "progress": (_progress, figures["progress"], "Score"),
    }
    drawn = {}
    with mpl.rc_context(STYLE):
        for name, (draw, data, vertical) in wanted.items():
            if data:
                figure = Figure(figsize=(4.8, 3.7), layout="constrained")
                axes = figure.add_subplot(ylabel=vertical)
                axes.xaxis.set_major_formatter(PercentFormatter(1))
                axes.yaxis.set_major_formatter(PercentFormatter(1))
                draw(axes, data)
                figure.legend(loc="outside upper center", ncols=4, columnspacing=1.1, handlelength=1.6)
                drawn[name] = _data_uri(figure)
    return drawn


def _accuracy_against_cost(axes: Axes, trade_off: dict[str, Any]) -> None:
    _curve(axes, trade_off, "cost", "accuracy", "Cascade")
    _name_taus(axes, trade_off)
    for name, colour, dashes in (("random", MUTED, "--"), ("oracle", GREEN, ":")):
        if trade_off[name]:
            axes.plot(*np.transpose(trade_off[name]), dashes, color=colour, label=name.title())
    in_dollars = trade_off["cost_unit"] == "fee_ratio"
    axes.set_xlabel("Cost, as a share of upstream alone" if in_dollars else "Share of items escalated")


def _name_taus(axes: Axes, trade_off: dict[str, Any]) -> None:
    """At a few points, far enough from each other and from the chosen one to be read."""
    points = [point for point in trade_off["curve"] if point["accuracy"] and point["tau"] <= 1]
    taken = [trade_off["chosen"]["cost"]]
    gap = 0.14 * max([1, *(point["cost"] for point in points)])
    for point in points:
        if all(abs(point["cost"] - other) > gap for other in taken):
            taken.append(point["cost"])
            place = (point["cost"], point["accuracy"]["value"])
            axes.annotate(f"tau {point['tau']:.4g}", place, (2, -13), textcoords="offset points", size=8, color=BLUE)


def _risk_against_coverage(axes: Axes, trade_off: dict[str, Any]) -> None:
    _curve(axes, trade_off, "coverage", "risk", "Jev")
    # The few items at the strictest tau have so wide an interval that it would flatten the rest.
    risks = [point["risk"] for point in trade_off["curve"] if point["risk"]]
    top = 1.15 * max(risks[0]["high"], *(risk["value"] for risk in risks))
    axes.set(xlabel="Coverage: share of items accepted", xlim=(0, 1.03), ylim=(-0.03 * top, top))


def _curve(axes: Axes, trade_off: dict[str, Any], x: str, y: str, name: str) -> None:
    points = [point for point in trade_off["curve"] if point[y]]
    across = [point[x] for point in points]
    value, low, high = ([point[y][key] for point in points] for key in ("value", "low", "high"))
    axes.fill_between(across, low, high, color=BLUE, alpha=0.12, linewidth=0)
    if len(points) == 1:  # a band needs two
        axes.vlines(across, low, high, color=BLUE, alpha=0.35, linewidth=2.5)
    axes.plot(across, value, ".-", color=BLUE, linewidth=1.8, markersize=3, label=name)
    if (chosen := trade_off["chosen"])[y]:
        axes.plot(chosen[x], chosen[y]["value"], "o", color=ORANGE, mec="white", ms=9, zorder=5, label="Chosen tau")


def _reliability(axes: Axes, calibration: dict[str, Any]) -> None:
    bins = calibration["reliability"]
    q = [row["q"] for row in bins]
    value, low, high = (np.array([row["accuracy"][key] for row in bins]) for key in ("value", "low", "high"))
    start = np.floor(min(*q, 0.5) * 10) / 10
    axes.plot([start, 1], [start, 1], "--", color=MUTED, linewidth=1, label="Perfectly calibrated")
    axes.vlines(q, low, high, color=BLUE, alpha=0.35, linewidth=2.5)
    axes.plot(q, value, "o", color=BLUE, label="Jev, with the items in each bin")
    for row, top in zip(bins, high, strict=True):
        axes.text(row["q"], top + 0.025, f"{row['items']:,}", ha="center", va="bottom", size=8, color=MUTED)
    axes.set(xlabel="Jev's confidence, q", xlim=(start - 0.02, 1.03), ylim=(-0.02, 1.1))


def _progress(axes: Axes, progress: dict[str, Any]) -> None:
    for outcome in progress["outcomes"]:
        colour, name = (BLUE, "Passes") if outcome["outcome"] == "yes" else (ORANGE, "Fails")
        for scores in outcome["examples"]:
            axes.plot(np.linspace(0, 1, len(scores)), scores, color=colour, alpha=0.2, linewidth=0.8)
        mean = outcome["mean_scores"]
        axes.plot(np.linspace(0, 1, len(mean)), mean, color=colour, linewidth=2.4, label=f"{name} (mean)")
    axes.set(xlabel="From the first step to the last", ylim=(-0.02, 1.02))


def _data_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
