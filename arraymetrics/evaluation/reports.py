"""What ``evaluate`` returns, as text, as HTML and as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from math import isfinite
from typing import Any

from .verdicts import MEANINGS, REMEDIES, Scores, Verdict, number, span

_GAIN = "gain: how much better than the baseline on test."
_GAP = "gap: how much better on train than on test."


@dataclass(frozen=True, repr=False)
class Report:
    """The figures of each metric, and a verdict on the first."""

    metrics: dict[str, Scores]
    verdict: Verdict
    evidence: tuple[str, ...]
    notes: tuple[str, ...]
    """Where a metric was undefined, or has no interval."""
    rows: dict[str, int]
    confidence: float
    n_resamples: int
    marks: dict[str, float] = field(default_factory=dict)
    """Other scores of the first metric that the evidence holds the model against."""

    @property
    def remedies(self) -> tuple[str, ...]:
        return REMEDIES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON can hold it: an undefined value is None."""
        return _plain(vars(self) | {"remedies": self.remedies})

    def _table(self) -> list[list[str]]:
        splits = [name for name in ("train", "validation") if name in self.rows]
        interval = f"{100 * self.confidence:g}% interval"
        last = ["baseline", "gain", *["gap"] * ("train" in self.rows)]
        table = [["metric", "best", *splits, "test", interval, *last]]
        for name, x in self.metrics.items():
            best = "high" if x.higher_is_better else "low"
            values = map(number, [*(getattr(x, split) for split in splits), x.test.estimate])
            against = map(number, [x.baseline, x.gain.estimate, *(x.gap or ())[:1]])
            table.append([str(name), best, *values, span(x.test), *against])
        return table

    def _legend(self) -> str:
        return f"{_GAIN} {_GAP}" if "train" in self.rows else _GAIN

    def _sizes(self) -> str:
        return "Rows: " + ", ".join(f"{count:,} {name}" for name, count in self.rows.items()) + "."

    def _lists(self) -> dict[str, tuple[str, ...]]:
        lists = {"Evidence": self.evidence, "Remedies": self.remedies}
        return {title: items for title, items in lists.items() if items}

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in table
        ]
        lines.insert(1, "-" * len(lines[0]))
        lines += [self._legend(), self._sizes(), *self.notes, ""]
        lines.append(f"Verdict: {self.verdict}. {MEANINGS[self.verdict]}")
        for title, items in self._lists().items():
            lines += [f"{title}:", *(f"  - {item}" for item in items)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        head, *body = self._table()
        rows = (f"<tr>{_each('th', cells[:1])}{_each('td', cells[1:])}</tr>" for cells in body)
        lists = (f"<p>{title}:</p><ul>{_each('li', x)}</ul>" for title, x in self._lists().items())
        parts = [
            f"<table><thead><tr>{_each('th', head)}</tr></thead>",
            f"<tbody>{''.join(rows)}</tbody></table>",
            _each("p", [f"{self._legend()} {self._sizes()}", *self.notes]),
            f"<p><strong>Verdict: {self.verdict}.</strong> {MEANINGS[self.verdict]}</p>",
            *lists,
        ]
        return f"<div>{''.join(parts)}</div>"


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _plain(x: Any) -> Any:
    x = x._asdict() if hasattr(x, "_asdict") else x
    if isinstance(x, dict):
        return {str(key): _plain(value) for key, value in x.items()}
    if isinstance(x, tuple):
        return list(x)
    return None if isinstance(x, float) and not isfinite(x) else x
