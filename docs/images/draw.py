"""Redraws the pictures of the pages on judging, by running the code on them."""

import contextlib
import re
from pathlib import Path

import matplotlib

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    matplotlib.use("agg")
    for name in ("judging.md", "verdicts.md"):
        page = (HERE.parent / name).read_text(encoding="utf-8")
        with contextlib.chdir(HERE):
            exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
