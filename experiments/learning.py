"""Sodarace with a model that learns during the run and with one that does not, beside the control."""

from study import Study, compare, flags, trajectories

if __name__ == "__main__":
    parser = flags(__doc__, budget=320)
    parser.add_argument("--learn-every", type=int, default=32)
    study = Study("learning", arguments := parser.parse_args())
    runs = {
        "learning off": study.runs("off", "sodarace"),
        "learning on": study.runs(
            f"every {arguments.learn_every}", "sodarace", learn_every=arguments.learn_every
        ),
        "random (control)": study.runs("random", "sodarace", operator="random", model=None),
    }
    compare(runs)
    study.save(trajectories(runs), "learning")
