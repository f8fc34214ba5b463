"""Tau's curve as an image. It is stored in the event log, so it is a few lines of SVG and no plotting library's."""

from base64 import b64encode
from typing import Any

WIDTH, HEIGHT, MARGIN = 440, 130, 46


def tau_curve(evidence: dict[str, Any]) -> str:
    """Markdown with two panels over tau: the share escalated, and the loss against its tolerance."""
    points = sorted((point for point in evidence["curve"] if point["tau"] <= 1), key=lambda point: point["tau"])
    lowest = min([0.5, *(point["tau"] for point in points)])

    def x(tau: float) -> int:
        return round(MARGIN + (min(tau, 1) - lowest) / (1 - lowest) * (WIDTH - 2 * MARGIN))

    def panel(top: int, title: str, key: str, rule: float | None) -> str:
        values = [0, rule or 1, *(point[key] for point in points)]
        low, high = min(values), max(values)

        def y(value: float) -> int:
            return round(top + HEIGHT - 30 - (value - low) / (high - low) * (HEIGHT - 56))

        line = " ".join(f"{x(point['tau'])},{y(point[key])}" for point in points)
        ticks = "".join(f'<text x="6" y="{y(value) + 4}">{value:.0%}</text>' for value in (low, high))
        limit = f'<path d="M{x(lowest)} {y(rule)}H{x(1)}" stroke="#c33" stroke-dasharray="4"/>' if rule else ""
        return (
            f'<text x="{MARGIN}" y="{top + 16}" font-weight="bold">{title}</text>{ticks}{limit}'
            f'<path d="M{x(lowest)} {y(high)}V{y(low)}H{x(1)}" fill="none" stroke="#999"/>'
            f'<path d="M{x(evidence["tau"])} {y(high)}V{y(low)}" stroke="#2a7" stroke-width="2"/>'
            f'<polyline points="{line}" fill="none" stroke="#36c" stroke-width="2"/>'
            + "".join(
                f'<text x="{x(tau) - 8}" y="{y(low) + 14}">{tau:.2g}</text>' for tau in (lowest, (lowest + 1) / 2, 1)
            )
        )

    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{2 * HEIGHT}"'
        ' font-family="sans-serif" font-size="11">'
        '<rect width="100%" height="100%" fill="#fff"/>'
        + panel(0, f"Share escalated, by tau (green: {evidence['tau']:g})", "escalated", None)
        + panel(HEIGHT, "Accuracy lost on the split (red: tolerance)", "loss", evidence["tolerance"])
        + "</svg>"
    )
    return f"![Escalated share and loss by tau](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"
