"""Sodarace with the operators for small models, beside the two controls."""

from study import Study, compare, flags

if __name__ == "__main__":
    parser = flags(__doc__, budget=320)
    parser.add_argument("--operators", nargs="+", default=["guided", "span", "random", "jitter"])
    study = Study("operators", parser.parse_args())
    compare({name: study.runs(name, "sodarace", operator=name) for name in study.arguments.operators})
