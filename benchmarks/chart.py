"""Draws the chart on the performance page: ``python -m benchmarks.chart cells.json chart.png``."""

import json
import sys

import matplotlib.pyplot as plt

from .sweep import Cell
from .timing import count

with open(sys.argv[1]) as file:
    cells = [Cell(**cell) for cell in json.load(file)]
names = list(dict.fromkeys(cell.name for cell in cells))
sizes = sorted({cell.rows for cell in cells})
figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for panel, title in zip(panels, ("the fastest peer", "scikit-learn"), strict=True):
    for rows, marker in zip(sizes, "os^Dv", strict=False):
        chosen = [cell for cell in cells if cell.rows == rows]
        ratios = [cell.over(title if title in cell.seconds else cell.fastest) for cell in chosen]
        places = [names.index(cell.name) for cell in chosen]
        panel.plot(ratios, places, marker, label=f"{count(rows)} rows")
    panel.axvline(1, color="black", linewidth=1)
    panel.set(xscale="log", xlim=(0.05, 200), xlabel=f"Times faster than {title}")
    panel.set_xticks(ticks := [0.1, 0.3, 1, 3, 10, 30, 100], [f"{x}x" for x in ticks])
    panel.grid(alpha=0.3)
panels[0].set_yticks(range(len(names)), names)
panels[0].invert_yaxis()
panels[0].legend(loc="upper right", fontsize="small")
figure.savefig(sys.argv[2], dpi=110)
