"""OpenELM's Figure 3: Sodarace from the square, by diffs and by prompt mutation. A fifth is initial."""

from matplotlib.figure import Figure
from study import Study, compare, curve, flags

from ulmus.domains import Sodarace

INSTRUCTION = "A new walker, made by changing the one above:"

if __name__ == "__main__":
    parser = flags(__doc__, budget=40, paper=16_000)
    parser.add_argument("--diff-model", help="one that was trained on diffs, and so gets no aim")
    study = Study("figure3", arguments := parser.parse_args())
    square, initial = Sodarace().task().seeds[0], arguments.budget // 5
    trained = {"model": arguments.diff_model, "aim": "none"} if arguments.diff_model else {}
    conditions = {
        "diff": {"operator": "diff", **trained},
        "prompt mutation": {"operator": "complete", "instruction": INSTRUCTION},
        "random (control)": {"operator": "random"},
    }
    runs = {
        name: study.runs(f"{name} {initial}", "sodarace", seeds=[square], initial=initial, **settings)
        for name, settings in conditions.items()
    }
    compare(runs)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, total in zip(figure.subplots(1, 2), ("qd_score", "niches"), strict=True):
        for name, results in runs.items():
            curve(axes, results, total, name)
        axes.set_ylim(0, None)
    figure.axes[0].legend(loc="upper left")
    study.save(figure, "figure3")
