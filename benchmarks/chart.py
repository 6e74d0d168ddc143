"""Draws speed-ups as bars that start at 1, so that a loss points the other way."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 130, 60, 56, 14, 12
COLOURS = ["#1f6fb2", "#8fbbe0", "#5b9a68", "#b9d8bf"]
LOSS_COLOUR = "#c0392b"


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def speed_up_chart(title: str, series: list[str], speed_ups: dict[str, list[float]]) -> str:
    """Each row has a speed-up for each of the series. The scale is logarithmic."""
    powers = [math.log2(ratio) for row in speed_ups.values() for ratio in row]
    lowest, highest = min(math.floor(min(powers)), -1), max(math.ceil(max(powers)), 1)
    row_height = len(series) * BAR + GAP
    bottom = TOP + len(speed_ups) * row_height

    def place(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT)

    parts = [_text(LEFT, 18, title)]
    for index, name in enumerate(series):
        parts += [_box(LEFT + 110 * index, 28, BAR, COLOURS[index % 4]), _text(LEFT + 110 * index + 20, 39, name)]
    for power in range(lowest, highest + 1):
        x, colour = place(2**power), "#ddd" if power else "#333"
        parts.append(f'<path d="M{x:.1f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, bottom + 16, f"{2**power:g}x", "middle"))
    for row, (name, ratios) in enumerate(speed_ups.items()):
        top = TOP + row * row_height
        parts.append(_text(LEFT - 8, top + len(series) * BAR / 2 + 4, name, "end"))
        for index, ratio in enumerate(ratios):
            left, right = sorted((place(1), place(ratio)))
            parts.append(_box(left, top + index * BAR, right - left, COLOURS[index % 4] if ratio >= 1 else LOSS_COLOUR))
            parts.append(_text(right + 4, top + index * BAR + 11, f"{ratio:.2f}x{'' if ratio >= 1 else ', slower'}"))
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
