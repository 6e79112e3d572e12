"""Results as an SVG bar chart. The units differ, so each workload is scaled to its fastest library."""

from html import escape

from benchmarks.libraries import MEDIAIO
from benchmarks.report import number
from benchmarks.results import Results, Row

_WIDTH, _MARGIN, _BARS_LEFT, _BARS_WIDTH, _LINE = 820, 20, 150, 440, 18
_OURS, _PEERS, _INK, _FAINT = "#1f6feb", "#afb8c1", "#1f2328", "#59636e"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _group(row: Row, top: int) -> list[str]:
    """A heading and a bar for each library, a line each."""
    heading = f'<tspan font-weight="bold">{escape(row.workload)}</tspan>: {escape(row.description)}'
    parts = [f'<text x="{_MARGIN}" y="{top}">{heading}</text>']
    fastest = max(cell.rate or 0 for cell in row.cells.values())
    for line, (name, cell) in enumerate(row.cells.items(), 1):
        y, ours = top + line * _LINE, name == MEDIAIO.name
        width = _BARS_WIDTH * cell.rate / fastest if cell.rate else 0
        label = f"{number(cell.rate)} {row.unit}" if cell.rate else cell.missing
        if ours and row.ratio:
            label += f" ({row.ratio:.2f}x)"
        style = 'font-weight="bold"' if ours else f'fill="{_FAINT}"'
        colour = _OURS if ours else _PEERS
        parts += [
            _text(_BARS_LEFT - 8, y, name, f'text-anchor="end" {style}'),
            f'<rect x="{_BARS_LEFT}" y="{y - 11}" width="{width:.1f}" height="14" rx="2" fill="{colour}"/>',
            _text(_BARS_LEFT + width + 6, y, label, style),
        ]
    return parts


def svg(results: Results) -> str:
    """A panel for each table. It has its own background, so that it can be read on a dark page."""
    parts, y = [], _MARGIN + 12
    for section in results.sections:
        if not section.rows:
            continue
        parts.append(_text(_MARGIN, y, section.title, 'font-size="17" font-weight="bold"'))
        y += _LINE + 8
        for row in section.rows:
            parts += _group(row, y)
            y += (len(row.cells) + 1) * _LINE + 12
        y += 8
    parts.append(_text(_MARGIN, y, f"Longer is faster. {results.machine}.", f'font-size="11" fill="{_FAINT}"'))
    size = f'width="{_WIDTH}" height="{y + _MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{_INK}">',
            "<title>Decoding speed of mediaio and its peers</title>",
            f'<rect {size} fill="#ffffff"/>',
            *parts,
            "</svg>\n",
        ]
    )
