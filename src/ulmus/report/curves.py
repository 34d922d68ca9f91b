"""How a run progressed: OpenELM's Figure 3, with the best fitness and the valid share beside it."""

from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ulmus.core.records import Progress


@matplotlib.rc_context({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
def draw_curves(history: Sequence[Progress], *, has_map: bool = True) -> Figure:
    points = list({progress.evaluated: progress for progress in history}.values())  # one for all the seeds
    curves = {
        "QD score": [point.qd_score for point in points],
        "Niches filled": [point.niches for point in points],
        "Best fitness": [point.best for point in points],
        "Valid children (%)": [
            100 * point.valid / point.evaluated if point.evaluated else None for point in points
        ],
    }
    curves = dict(list(curves.items())[0 if has_map else 2 :])
    figure = Figure(figsize=(9, 1.25 * len(curves)), dpi=120, layout="constrained")
    for axes, (title, values) in zip(figure.subplots(len(curves) // 2, 2).flat, curves.items(), strict=True):
        axes.plot(
            [point.evaluated for point in points], values, color="#1f7a5a", marker="." * (len(points) < 20)
        )
        axes.set(title=title, xlabel="children")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(alpha=0.25)
    if has_map:
        figure.axes[1].yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    figure.axes[-1].set_ylim(0, 103)
    return figure
