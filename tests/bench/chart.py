"""The times as an SVG bar chart. Each workload has its own scale."""

from html import escape

from bench.report import Result, duration

WIDTH, LABELS, BARS, ROW, HEADING = 720, 100, 530, 17, 28
COLOURS = {"lakemount": "#0b6bcb", "curl": "#d5d9de"}
PEER_COLOUR = "#8b949e"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(text)}</text>'


def svg(results: list[Result]) -> str:
    shapes = [_text(10, 20, "Median time; shorter is better. curl shows what the store allows.")]
    y = 24
    for result in results:
        if len(result.medians) < 2:
            continue
        y += HEADING
        shapes.append(_text(10, y - 6, result.workload.title, ' font-weight="bold"'))
        longest = max(sample.seconds for sample in result.medians.values())
        for name, sample in result.medians.items():
            length = max(1, BARS * sample.seconds / longest)
            colour = COLOURS.get(name, PEER_COLOUR)
            shapes += [
                _text(LABELS - 8, y + 11, name, ' text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="13" fill="{colour}"/>',
                _text(LABELS + length + 6, y + 11, duration(sample.seconds)),
            ]
            y += ROW
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 10}"'
            ' font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
