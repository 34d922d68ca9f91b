"""OpenELM's Figure 3: Sodarace from the square, by diffs and by prompt mutation. A fifth is initial."""

from study import UNIFORM, Study, compare, flags, trajectories

from ulmus.domains import Sodarace

INSTRUCTION = "A new walker, made by changing the one above:"

if __name__ == "__main__":
    parser = flags(__doc__, budget=40, paper=16_000)
    parser.add_argument("--diff-model", help="one that was trained on diffs, and so gets no aim")
    study = Study("figure3", arguments := parser.parse_args())
    square, initial = Sodarace().own_seeds()[0], arguments.budget // 5
    trained = {"operator": "diff", "model": arguments.diff_model, "aim": "none"}
    conditions = {
        **({"diff model": trained} if arguments.diff_model else {}),
        "diff, aimed at lines": {"operator": "diff"},
        "prompt mutation": {"operator": "complete", "instruction": INSTRUCTION},
        "random (control)": {"operator": "random"},
    }
    runs = {
        name: study.runs(
            f"{name} {initial}", "sodarace", seeds=[square], initial=initial, **UNIFORM, **settings
        )
        for name, settings in conditions.items()
    }
    compare(runs)
    study.save(trajectories(runs), "figure3")
