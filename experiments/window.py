"""What a wide window costs the search: Sodarace with the control `random`, early and late in a run."""

from study import UNIFORM, Study, compare, flags

if __name__ == "__main__":
    study = Study("window", flags(__doc__, budget=8000).parse_args())
    runs = {
        f"window {window}": study.runs(
            f"window {window}", "sodarace", operator="random", window=window, **UNIFORM
        )
        for window in (64, 2048)
    }
    lengths = study.arguments.budget // 8, study.arguments.budget
    compare(runs, {f"QD score at {n:,}": lambda run, n=n: list(run.history())[n].qd_score for n in lengths})
