"""OpenELM's Figure 8: floor plans as JSON from a chat model, with no repair. A third of a run is initial."""

import typologies
from study import UNIFORM, Study, compare, flags

if __name__ == "__main__":
    study = Study("figure8", arguments := flags(__doc__, budget=12, paper=300).parse_args())
    initial = arguments.budget // 3
    runs = study.runs(f"model {initial}", "floorplans", operator="document", initial=initial, **UNIFORM)
    control = study.runs(f"random {initial}", "floorplans", operator="random", initial=initial, **UNIFORM)
    compare({"document": runs, "random (control)": control})
    study.save(typologies.draw(runs[0]), "figure8")
