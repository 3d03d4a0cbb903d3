#!/usr/bin/env python3
"""Draws a short trace of weir's as SVG: a row for each stream, and an arrow for each wait.

examples/trace_overlap trace.json
python3 docs/draw_trace.py trace.json > docs/trace.svg
"""

import argparse
import json
from collections import Counter
from html import escape
from pathlib import Path
from typing import Any

Event = dict[str, Any]

WIDTH, LEFT, RIGHT, TOP, ROW, BAR = 760, 80, 20, 14, 70, 28
COLOURS = {"copy": "#1f6fb2"}
OTHER_WORK, INK = "#b35c0f", "#333333"
MOST_TICKS = 10


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = INK) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, more: str = "") -> str:
    return f'<path d="M{x1:.1f} {y1:.0f} L{x2:.1f} {y2:.0f}" stroke="{INK}"{more}/>'


class Timeline:
    def __init__(self, events: list[Event]) -> None:
        self.events = events
        self.spans = sorted(self.of_phase("X"), key=lambda span: span["ts"])
        if not self.spans:
            raise SystemExit("the trace has no work to draw")
        self.start: float = self.spans[0]["ts"]
        self.length: float = max(span["ts"] + span["dur"] for span in self.spans) - self.start
        threads = dict.fromkeys(span["tid"] for span in self.spans)
        self.tops = {thread: TOP + row * ROW for row, thread in enumerate(threads)}
        self.bottom = max(self.tops.values()) + BAR + 14

    def of_phase(self, phase: str) -> list[Event]:
        return [event for event in self.events if event["ph"] == phase]

    def x(self, time: float) -> float:
        return LEFT + (time - self.start) / self.length * (WIDTH - LEFT - RIGHT)

    def draw_names(self) -> list[str]:
        return [
            text(LEFT - 10, self.tops[event["tid"]] + BAR - 9, event["args"]["name"], "end")
            for event in self.of_phase("M")
            if event.get("tid") in self.tops
        ]

    def draw_spans(self) -> list[str]:
        """Numbers the spans of each stream from 1."""
        parts = []
        counts: Counter[int] = Counter()
        for span in self.spans:
            left, right = self.x(span["ts"]), self.x(span["ts"] + span["dur"])
            top = self.tops[span["tid"]]
            counts[span["tid"]] += 1
            parts += [
                f'<rect x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="{BAR}" '
                f'fill="{COLOURS.get(span["cat"], OTHER_WORK)}" stroke="white"/>',
                text((left + right) / 2, top + BAR - 9, str(counts[span["tid"]]), colour="white"),
            ]
        return parts

    def draw_waits(self) -> list[str]:
        """As in Perfetto, an arrow leaves the span around its start, for the next after its end."""
        parts = []
        ends = {event["id"]: event for event in self.of_phase("f")}
        for start in self.of_phase("s"):
            end = ends[start["id"]]
            before = [s for s in self.spans if s["tid"] == start["tid"] and s["ts"] <= start["ts"]]
            after = [s for s in self.spans if s["tid"] == end["tid"] and s["ts"] >= end["ts"]]
            if before and after:
                x1, x2 = self.x(before[-1]["ts"] + before[-1]["dur"]), self.x(after[0]["ts"])
                y1, y2 = self.tops[start["tid"]], self.tops[end["tid"]]
                y1, y2 = (y1 + BAR, y2) if y1 < y2 else (y1, y2 + BAR)
                parts.append(line(x1, y1, x2, y2, ' marker-end="url(#head)"'))
        return parts

    def draw_axis(self) -> list[str]:
        steps = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
        step = next(step for step in steps if step * MOST_TICKS > self.length)
        parts = [line(LEFT, self.bottom, WIDTH - RIGHT, self.bottom)]
        for time in range(0, int(self.length) + 1, step):
            x = self.x(self.start + time)
            parts += [
                line(x, self.bottom, x, self.bottom + 4),
                text(x, self.bottom + 18, f"{time / 1000:g}"),
            ]
        return [*parts, text(LEFT - 10, self.bottom + 18, "ms", "end")]

    def draw(self) -> str:
        size = f'width="{WIDTH}" height="{self.bottom + 28}"'
        opening = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="13">',
            '<marker id="head" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">'
            f'<path d="M0 0 L7 3 L0 6" fill="{INK}"/></marker>',
            f'<rect {size} fill="white"/>',
        ]
        body = self.draw_names() + self.draw_spans() + self.draw_waits() + self.draw_axis()
        return "\n".join([*opening, *body, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trace", type=Path, help="what weir_trace_save() or --trace wrote")
    print(Timeline(json.loads(parser.parse_args().trace.read_text())["traceEvents"]).draw())


if __name__ == "__main__":
    main()
