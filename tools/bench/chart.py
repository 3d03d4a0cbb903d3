#!/usr/bin/env python3
"""Draws the README's chart: the speed of offloaded models, with weir and with its best peers.

python3 tools/bench/models.py --json models.json
python3 tools/bench/chart.py models.json > docs/speed.svg
"""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LEFT, FULL, TOP, ROW, BAR = 760, 16, 480, 56, 74, 18
OURS, THEIRS = "#1f6fb2", "#9aa3ab"


def text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{weight}">{escape(words)}</text>'


def bar(y: int, name: str, seconds: float, limit: float, colour: str) -> list[str]:
    length = limit / seconds * FULL
    label = f"{limit / seconds:.0%}: {name}, {seconds * 1e3:,.0f} ms"
    return [
        f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>',
        text(LEFT + length + 6, y + BAR - 4, label),
    ]


def draw(report: dict[str, Any]) -> str:
    height = TOP + ROW * len(report["works"]) - 16
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="sans-serif" font-size="13">'
        ),
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(
            LEFT, 24, f"Speed as a share of what the bus allows, on an {report['product']}", "bold"
        ),
    ]
    for row, work in enumerate(report["works"]):
        if not work["peers"]:
            raise SystemExit(f"the report has no peer for {work['work']}")
        y = TOP + row * ROW
        best = min(work["peers"], key=work["peers"].get)
        parts.append(text(LEFT, y, work["work"]))
        parts += bar(y + 8, "weir", work["weir"], work["limit"], OURS)
        parts += bar(y + 10 + BAR, best, work["peers"][best], work["limit"], THEIRS)
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", type=Path, help="the file of `models.py --json`")
    print(draw(json.loads(parser.parse_args().report.read_text())))


if __name__ == "__main__":
    main()
