"""Runs the Python snippets of the given Markdown pages, and checks their links to local files.

Each page runs in a process and a temporary folder of its own.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

for page in map(Path, sys.argv[1:]):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), f"{page} links to {link}, which does not exist"
    snippets = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        script = "\n".join(snippets)
        subprocess.run(
            [sys.executable, "-c", script], cwd=folder, stdout=subprocess.DEVNULL, check=True
        )
    print(f"{page}: {len(snippets)} snippets ran")
