"""The table in the reference says what the definitions declare, which is what the laws test."""

import re
from functools import partial
from pathlib import Path

import arraymetrics as am
from arraymetrics.core.metric import declaration_of

from .cases import CASES, in_scikit_learn

PAGE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()


def rows():
    for name, case in {case.name: case for case in CASES}.items():
        required = {key: x for key, x in case.options.items() if key in ("beta", "n_features")}
        metric = declaration_of(partial(getattr(am, name), **required)).metric
        definition, added = metric.definition, in_scikit_learn(name) is None
        state = "rows, or `bins=`" if "bins" in definition.signature.options else "rows"
        yield [
            f"`{name}`{' +' * added}",
            definition.reads,
            definition.best or "",
            "yes" if metric.result in ("fixed", "per row") else "no",
            "yes" if metric.result == "fixed" else "no",
            "yes" if definition.cellwise else "no",
            state if metric.keeps_rows else "fixed",
        ]


def test_the_table_is_true():
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.splitlines()]
    assert sorted(row for row in table if len(row) == 7 and row[0].startswith("`")) == sorted(
        rows()
    )


def test_every_public_name_is_there():
    assert set(am.__all__) <= set(re.findall(r"`(\w+)", PAGE))
