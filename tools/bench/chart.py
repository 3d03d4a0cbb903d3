#!/usr/bin/env python3
"""Draws the README's chart: each job's speed as a share of one plain copy, beside the driver's way.

weir bench --json > bench.json
python3 tools/bench/chart.py bench.json > docs/speed.svg
"""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

# A label, the case, the limit that it is measured against, and the driver's best way.
JOBS = [
    ("1,024 scattered rows of 4 KiB", "loop/4KiB", "one copy", "graph"),
    ("KV-cache swap, to the GPU", "swap/whole/up/layer-major", "one copy", "driver batch"),
    ("KV-cache swap, to the host", "swap/whole/down/layer-major", "one copy", "driver batch"),
    ("Pieces of 4 KiB, to the GPU", "batch/up/4KiB", "one copy", "driver batch"),
    ("Pageable memory, to the GPU", "pageable/up", "one pinned copy", "driver"),
    ("Pageable memory, to the host", "pageable/down", "one pinned copy", "driver"),
]
WIDTH, LEFT, FULL, TOP, ROW, BAR = 760, 220, 380, 44, 44, 16
OURS, THEIRS = "#1f6fb2", "#9aa3ab"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(y: int, share: float, name: str, colour: str) -> list[str]:
    length = share * FULL
    return [
        f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>',
        text(LEFT + length + 6, y + BAR - 3, f"{share:.0%} {name}"),
    ]


def draw(report: dict[str, Any]) -> str:
    seconds = {case["name"]: case.get("seconds") for case in report["cases"]}
    height = TOP + ROW * len(JOBS) + 4
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            'font-family="sans-serif" font-size="13">'
        ),
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(LEFT, 24, f"Speed as a share of one plain copy, on {report['product']}"),
    ]
    for row, (label, case, limit, peer) in enumerate(JOBS):
        times = seconds.get(case)
        if not times or peer not in times:
            raise SystemExit(f"the report has no figures for {case} beside the {peer}")
        y = TOP + row * ROW
        parts.append(text(LEFT - 10, y + BAR + 5, label, "end"))
        parts += bar(y, times[limit] / times["weir"], "weir", OURS)
        parts += bar(y + BAR + 1, times[limit] / times[peer], peer, THEIRS)
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", type=Path, help="the output of `weir bench --json`")
    print(draw(json.loads(parser.parse_args().report.read_text())))


if __name__ == "__main__":
    main()
