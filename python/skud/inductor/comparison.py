"""What `skud.compare` has measured, as a table and as a page."""

import html
import os
from dataclasses import dataclass
from pathlib import Path

_MOST_OPS = 8
_COLOURS = "#1f6fa8 #e3b566 #5aa469 #a58bc4 #d9736a #8fc1e3 #8c6d46 #d98cb3 #9a9a9a".split()
_BAR_WIDTH, _BAR_PITCH, _LABEL_WIDTH = 440, 34, 70


@dataclass(frozen=True, repr=False)
class Comparison:
    """Printed, it is a table. Each member is by entrant: "eager", "Inductor" or "skud"."""

    milliseconds: dict[str, float]
    by_op: dict[str, dict[str, float]]
    """The milliseconds of each op."""
    largest_difference: dict[str, float]
    """Of any element of the output, from eager's."""

    def _ops(self) -> dict[str, list[float]]:
        """The dearest first, with each entrant's time."""
        names = {name for times in self.by_op.values() for name in times}
        rows = {name: [times.get(name, 0.0) for times in self.by_op.values()] for name in names}
        order = sorted(rows, key=lambda name: -max(rows[name]))
        rest = [sum(column) for column in zip(*(rows[name] for name in order[_MOST_OPS:]), strict=True)]
        return {name: rows[name] for name in order[:_MOST_OPS]} | ({"other ops": rest} if rest else {})

    def _rows(self) -> list[list[str]]:
        whole, differences = self.milliseconds, self.largest_difference
        return [
            ["ms", *whole],
            *([name, *(f"{ms:.3f}" if ms else "" for ms in times)] for name, times in self._ops().items()),
            ["whole", *(f"{ms:.3f}" for ms in whole.values())],
            ["speed over eager", *(f"{whole['eager'] / ms:.2f}" for ms in whole.values())],
            [
                "largest difference",
                *(f"{differences[name]:.2g}" if name in differences else "" for name in whole),
            ],
        ]

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(row[0]) for row in rows)
        return "\n".join(name.ljust(width) + "".join(f"{x:>11}" for x in cells) for name, *cells in rows)

    def _chart(self) -> str:
        scale, marks = _BAR_WIDTH / max(self.milliseconds.values()), []
        for i, (entrant, whole) in enumerate(self.milliseconds.items()):
            x, y = float(_LABEL_WIDTH), i * _BAR_PITCH
            marks.append(f'<text y="{y + 18}">{entrant}</text>')
            for (name, times), colour in zip(self._ops().items(), _COLOURS, strict=False):
                marks.append(
                    f'<rect x="{x:.1f}" y="{y}" width="{times[i] * scale:.1f}" height="26" fill="{colour}">'
                    f"<title>{html.escape(name)}: {times[i]:.3f} ms</title></rect>"
                )
                x += times[i] * scale
            marks.append(f'<text x="{x + 6:.1f}" y="{y + 18}">{whole:.3g} ms</text>')
        return (
            f'<svg width="{_LABEL_WIDTH + _BAR_WIDTH + 90}" height="{len(self.milliseconds) * _BAR_PITCH}" '
            f'role="img" aria-label="The time of each entrant" fill="currentColor">{"".join(marks)}</svg>'
        )

    def _repr_html_(self) -> str:
        colours, lines = dict(zip(self._ops(), _COLOURS, strict=False)), []
        for i, (name, *cells) in enumerate(self._rows()):
            tag = "td" if i else "th"
            swatch = f'<span style="color:{colours[name]}">■</span> ' if name in colours else ""
            numbers = "".join(f'<{tag} style="text-align:right;padding-left:2em">{x}</{tag}>' for x in cells)
            lines.append(
                f'<tr><{tag} style="text-align:left">{swatch}{html.escape(name)}</{tag}>{numbers}</tr>'
            )
        return f'<div style="font:14px sans-serif">{self._chart()}<table>{"".join(lines)}</table></div>'

    def html(self) -> str:
        """A whole page, which needs no other file."""
        head = '<!doctype html><meta charset="utf-8"><title>Eager, Inductor and skud</title>'
        return f"{head}{self._repr_html_()}\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html(), encoding="utf-8")
