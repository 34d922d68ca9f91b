"""OpenELM's Figure 7: floor plans by completing the semantic line. Half of a run is initial.

For a model that was trained on Architext, give --model and --no-repair.
"""

import typologies
from study import UNIFORM, Study, compare, flags

if __name__ == "__main__":
    parser = flags(__doc__, budget=48, paper=600 * 32)
    parser.add_argument("--no-repair", dest="repair", action="store_false")
    study = Study("figure7", arguments := parser.parse_args())
    settings = {"encoding": "line", "initial": (initial := arguments.budget // 2), **UNIFORM}
    runs = study.runs(
        f"model {initial} {arguments.repair}", "floorplans", repair=arguments.repair, **settings
    )
    control = study.runs(f"random {initial}", "floorplans", operator="random", **settings)
    compare({"design and extend": runs, "random (control)": control})
    study.save(typologies.draw(runs[0]), "figure7")
