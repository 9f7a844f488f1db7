"""Redraws the pictures of judging.md, by running the code on that page."""

import contextlib
import re
from pathlib import Path

import matplotlib

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    matplotlib.use("agg")
    page = (HERE.parent / "judging.md").read_text(encoding="utf-8")
    with contextlib.chdir(HERE):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
