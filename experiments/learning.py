"""Sodarace with a model that learns during the run and with one that does not, beside the control."""

from study import UNIFORM, Study, compare, flags, trajectories

if __name__ == "__main__":
    parser = flags(__doc__, budget=320)
    parser.add_argument("--learn-every", type=int, default=32)
    study = Study("learning", arguments := parser.parse_args())
    runs = {
        "learning off": study.runs("off", "sodarace", **UNIFORM),
        "learning on": study.runs(
            f"every {arguments.learn_every}", "sodarace", learn_every=arguments.learn_every, **UNIFORM
        ),
        "random (control)": study.runs("random", "sodarace", operator="random", model=None, **UNIFORM),
    }
    compare(runs)
    study.save(trajectories(runs), "learning")
