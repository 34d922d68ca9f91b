"""OpenELM's Figure 5: the map of prompts for "larger animal", by length and sentiment."""

import larger_animal
from study import compare

if __name__ == "__main__":
    study, task = larger_animal.start(__doc__)
    runs = larger_animal.runs(study, task, condition := "the paper's mutations")
    compare({condition: runs})
    for seed, run in enumerate(runs):
        study.save(run.plot(), f"figure5-{seed}")
