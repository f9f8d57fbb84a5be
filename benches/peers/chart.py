"""Draw docs/speed.svg from the speed-ups in two tables of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
# The table's heading, the panel's title, and the aim.
PANELS = [
    ("File jobs", "Times as fast as the fastest of three engines", 2),
    ("Nexmark", "Times as fast as Flink", 10),
]
WIDTH, LABELS, BARS, ROW, TOP = 410, 110, 240, 22, 40


def speedups(page: str, heading: str) -> list[tuple[str, float]]:
    table = page.split(f"## {heading}\n")[1].split("\n|", 1)[1].split("\n\n")[0]
    rows = re.findall(r"^\| `(\w+)` .* ([\d.]+)x \|$", table, re.MULTILINE)
    return [(name, float(ratio)) for name, ratio in rows]


def panel(left: int, title: str, aim: int, bars: list[tuple[str, float]]) -> list[str]:
    scale, start = BARS / max(ratio for _, ratio in bars), left + LABELS
    line, bottom = start + aim * scale, TOP + ROW * len(bars)
    shapes = [
        f'<text x="{left + 10}" y="22" font-weight="bold">{title}</text>',
        f'<path d="M{line:.0f} {TOP - 6}V{bottom}" stroke="#ccc"/>',
        f'<text x="{line:.0f}" y="{bottom + 14}" text-anchor="middle">the aim, {aim}x</text>',
    ]
    for row, (name, ratio) in enumerate(bars):
        y, length = TOP + ROW * row, ratio * scale
        shapes += [
            f'<text x="{start - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
            f'<rect x="{start}" y="{y}" width="{length:.0f}" height="15" fill="#b4532a"/>',
            f'<text x="{start + length + 6:.0f}" y="{y + 12}">{ratio}x</text>',
        ]
    return shapes


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    panels = [(title, aim, speedups(page, heading)) for heading, title, aim in PANELS]
    width, height = WIDTH * len(panels), TOP + ROW * max(len(it[2]) for it in panels) + 24
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(shape for at, it in enumerate(panels) for shape in panel(at * WIDTH, *it)),
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
