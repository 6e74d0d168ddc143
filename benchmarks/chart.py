"""Draws speed-ups as bars that start at 1, so that a loss points the other way."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, HEADING, BAR, GAP, AXIS = 720, 150, 70, 56, 14, 8, 34
COLOURS = ["#1f6fb2", "#8fbbe0", "#5b9a68", "#b9d8bf"]
LOSS_COLOUR = "#c0392b"


@dataclass(frozen=True)
class Panel:
    title: str
    series: list[str]
    speed_ups: dict[str, list[float | None]]  # Each row has one for each of the series, or None if it is missing.


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def _height(panel: Panel) -> int:
    return HEADING + len(panel.speed_ups) * (len(panel.series) * BAR + GAP) + AXIS


def _draw(panel: Panel, start: int, powers: range) -> list[str]:
    def place(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - powers[0]) / (powers[-1] - powers[0]) * (WIDTH - LEFT - RIGHT)

    top, bottom = start + HEADING, start + _height(panel) - AXIS
    parts = [_text(LEFT, start + 18, panel.title)]
    for index, name in enumerate(panel.series):
        x = LEFT + 130 * index
        parts += [_box(x, start + 28, BAR, COLOURS[index % 4]), _text(x + 20, start + 39, name)]
    for power in powers:
        x_of_power, colour = place(2**power), "#ddd" if power else "#333"
        parts.append(f'<path d="M{x_of_power:.1f} {top - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x_of_power, bottom + 16, f"{2**power:g}x", "middle"))
    for name, ratios in panel.speed_ups.items():
        parts.append(_text(LEFT - 8, top + len(ratios) * BAR / 2 + 4, name, "end"))
        for index, ratio in enumerate(ratios):
            if ratio is None:
                continue
            y, (left, right) = top + index * BAR, sorted((place(1), place(ratio)))
            parts.append(_box(left, y, right - left, COLOURS[index % 4] if ratio >= 1 else LOSS_COLOUR))
            loss = "" if ratio >= 1 else f", slower ({panel.series[index]})"
            parts.append(_text(right + 4, y + 11, f"{ratio:.2f}x{loss}"))
        top += len(ratios) * BAR + GAP
    return parts


def speed_up_chart(panels: list[Panel]) -> str:
    """The panels share one logarithmic scale."""
    logs = [math.log2(ratio) for panel in panels for row in panel.speed_ups.values() for ratio in row if ratio]
    powers = range(min(math.floor(min(logs)), -1), max(math.ceil(max(logs)), 1) + 1)
    parts, height = [], 0
    for panel in panels:
        parts += _draw(panel, height, powers)
        height += _height(panel)
    size = f'width="{WIDTH}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
