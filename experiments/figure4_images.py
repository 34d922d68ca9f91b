"""OpenELM's Figure 4: the pictures that lead to the best. A generation is taken to be 32 children."""

from matplotlib.figure import Figure
from study import Study, compare, flags

from ulmus.domains import Images

SHOWN = 8

if __name__ == "__main__":
    parser = flags(__doc__, budget=200, paper=1600)
    parser.add_argument("--operator", default="guided", help="the paper's is `complete`, for larger models")
    study = Study("figure4", arguments := parser.parse_args())
    runs = {
        name: study.runs(name, "images", operator=name) for name in (arguments.operator, "random", "jitter")
    }
    compare(runs)
    figure = Figure(figsize=(SHOWN * 1.2, 1.4 * arguments.seeds), layout="constrained")
    rows = figure.subplots(arguments.seeds, SHOWN, squeeze=False)
    for row, run in zip(rows, runs[arguments.operator], strict=True):
        everyone, line = list(run.individuals()), [run.best]
        while line[0].parents:
            line.insert(0, everyone[line[0].parents[0]])
        for axes in row:
            axes.set_axis_off()
        for axes, ancestor in zip(row, line[-SHOWN:], strict=False):
            Images().artist().draw(ancestor, axes)
            axes.set_title(f"{ancestor.fitness:.0f}", size=9)
    study.save(figure, "figure4")
