"""Whether the judge of poems knows genre and tone, against shuffled labels; and whether it prefers sense.

The poems and their labels were written by a model. The wording of the small judge's prompt was chosen on
those in even places, so only those in odd places are used, unless --all is given.
"""

import argparse
import json
from pathlib import Path
from random import Random

import numpy as np
from scipy.stats import binomtest
from study import table

import ulmus
from ulmus.domains import Poems

ENTAILMENT = "hf:MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
SHUFFLES = 10_000


def share(hits: int, count: int) -> str:
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.0%} ({low:.0%} to {high:.0%})"


def scrambled(poem: str, rng: Random) -> str:
    words = iter(rng.sample(poem.split(), len(poem.split())))
    return "\n".join(" ".join(next(words) for _ in line.split()) for line in poem.split("\n"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    lines = (Path(__file__).parent / "data" / "poems.jsonl").read_text().splitlines()
    rows, rng = (
        [json.loads(line) for line in (lines if arguments.all else lines[1::2])],
        np.random.default_rng(0),
    )
    judge, entailing = ulmus.Judge(arguments.model), Poems(classifier=ENTAILMENT)

    def options(aspect: str) -> tuple[str, ...]:
        return entailing.genres if aspect == "genre" else entailing.tones

    def asked_outright(poem: str, aspect: str) -> dict[str, float]:
        pairs = [(f"{poem}\n\nThe {aspect} of this poem is ", option) for option in options(aspect)]
        return dict(zip(options(aspect), judge.logprobs(pairs), strict=True))

    ways = {
        "The judge": lambda poem, aspect: judge.choose(
            poem, f"What is the {aspect} of this poem?", options(aspect)
        ),
        **({"The options' log-probabilities": asked_outright} if judge.has_logprobs else {}),
        "The entailment classifier": entailing.place,
    }
    results = []
    for name, way in ways.items():
        for aspect in ("genre", "tone"):
            said = np.array([max(odds := way(row["poem"], aspect), key=odds.get) for row in rows])
            truth = np.array([row[aspect] for row in rows])
            hits = int((said == truth).sum())
            by_chance = np.array([(said == rng.permutation(truth)).sum() for _ in range(SHUFFLES)])
            p = (1 + (by_chance >= hits).sum()) / (1 + SHUFFLES)
            results.append(
                [name, aspect, share(hits, len(rows)), f"{by_chance.mean() / len(rows):.0%}", f"{p:.2g}"]
            )
    table(["", "Of", f"Right, of {len(rows)}", "With shuffled labels", "p"], results)
    question, words = "How good is this poem?", Random(0)
    wins = sum(
        judge.rate(row["poem"], question) > judge.rate(scrambled(row["poem"], words), question)
        for row in rows
    )
    print(f"\nIt rates a poem above the same words in a random order in {share(wins, len(rows))} of cases.")


if __name__ == "__main__":
    main()
