"""OpenELM's Figure 6: evolved prompts on held-out examples; with --data, beside those of its annotators."""

import json

import larger_animal
from study import TOTALS, compare, table

import ulmus

if __name__ == "__main__":
    study, task = larger_animal.start(__doc__)
    runs = {name: larger_animal.runs(study, task, name) for name in larger_animal.CONDITIONS}
    compare(runs, {"Best": TOTALS["Best"], "Held out": lambda run: run.summary()["held_out"]["best"]})
    rows = [(run.summary()["held_out"]["best"], name, run.best.genome) for name in runs for run in runs[name]]
    rows.append((runs["the default"][0].summary()["held_out"]["seed"], "the seed", task.own_seeds()[0]))
    if data := study.arguments.data:
        written = json.loads((data / "annotations" / "larger_animal.json").read_text())["annotations"]
        for number, prompt in enumerate(written):
            out, judge = study.folder / f"annotator-{number}", study.arguments.model
            scored = ulmus.evolve(task, [prompt], budget=0, judge=judge, out=out, progress=False)
            rows.append((scored.summary()["held_out"]["seed"], "an annotator", prompt))
    rows.sort(reverse=True)
    table(
        ["Held out", "From", "Prompt"], ((f"{score:.2f}", by, json.dumps(text)) for score, by, text in rows)
    )
