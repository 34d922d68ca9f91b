"""Each domain that has no figure, on its defaults, beside a control where there is one."""

from study import TOTALS, Study, compare, flags

CONTROLS = {"puzzles": "jitter", "puzzle-pairs": "jitter", "sentiment": None, "poems": None}

if __name__ == "__main__":
    parser = flags(__doc__, budget=48)
    parser.add_argument("--domains", nargs="+", default=list(CONTROLS))
    study = Study("domains", parser.parse_args())
    runs = {}
    for name in study.arguments.domains:
        runs[name] = study.runs(name, name)
        if control := CONTROLS.get(name):
            runs[f"{name}, {control} (control)"] = study.runs(f"{name} {control}", name, operator=control)
    of_seeds = {
        "The seeds' niches": lambda run: next(run.history()).niches,
        "The seeds' best": lambda run: next(run.history()).best,
    }
    compare(runs, TOTALS | of_seeds)
