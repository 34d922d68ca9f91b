"""OpenELM's Figure 2: Sodarace by crossover of one to three seeds. --model gives another size."""

from matplotlib.figure import Figure
from study import TOTALS, Study, compare, flags, margin

if __name__ == "__main__":
    study = Study("figure2", flags(__doc__, budget=24, paper=1000).parse_args())
    from_seeds = {"initial": 10**9}
    crossed = {
        f"{count} of the seeds": study.runs(
            f"{count}", "sodarace", operator="crossover", parents=count, **from_seeds
        )
        for count in (1, 2, 3)
    }
    control = study.runs("random", "sodarace", operator="random", **from_seeds)
    compare({**crossed, "random (control)": control})
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3), ("Niches", "QD score", "Valid (%)"), strict=True):
        values = [[TOTALS[name](run) for run in runs] for runs in (*crossed.values(), control)]
        means = [sum(row) / len(row) for row in values]
        colours = [*["#1f7a5a"] * 3, "#9aa5aa"]
        axes.bar(["1", "2", "3", "random"], means, yerr=list(map(margin, values)), color=colours, capsize=4)
        axes.set(title=name, xlabel="parents", ylim=(0, None))
    study.save(figure, "figure2")
