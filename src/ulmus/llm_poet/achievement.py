"""What a POET run has achieved: which of its new environments are solved, and that in words."""

import math
from statistics import fmean

from ulmus.llm_poet.pairs import Pair, PoetState
from ulmus.llm_poet.settings import PoetSettings


def new_pairs(state: PoetState) -> list[Pair]:
    """The admitted environments that are not seeds."""
    return [pair for pair in state.pairs.values() if state.environments[pair.id].parents]


def solved(state: PoetState, settings: PoetSettings) -> list[int]:
    """The ids of the new environments in which an agent scores above the criterion."""
    return [pair.id for pair in new_pairs(state) if pair.score > settings.criterion[1]]


def in_words(state: PoetState, settings: PoetSettings) -> str:
    kind, bar = "terrain" if settings.on_terrains else "environment", settings.criterion[1]
    if not (pairs := new_pairs(state)):
        return f"No new {kind} has been admitted."
    count = len(solved(state, settings))
    fresh = " on new episodes" * any(pair.fresh is not None for pair in pairs)
    sentences = [
        f"Agents solved {count:,} of {len(pairs):,} new {kind}{'s' * (len(pairs) > 1)}, "
        f"where solving means a score over {bar:g}{fresh}."
    ]
    started = [(pair.first, pair.score) for pair in pairs if pair.first is not None and pair.trained]
    started = [scores for scores in started if math.isfinite(sum(scores))]
    if easy := sum(pair.first is not None and min(pair.first, pair.score) > bar for pair in pairs):
        sentences.append(f"Of the solved ones, {easy:,} needed no training.")
    if started:
        before, after = map(fmean, zip(*started, strict=True))
        sentences.append(f"Where agents trained, their mean score went from {before:.3g} to {after:.3g}.")
    if late := sum(not (pair.trained or pair.failure) for pair in pairs):
        sentences.append(f"Of the {len(pairs):,}, {late:,} came too late for any training.")
    if broken := sum(bool(pair.failure) for pair in pairs):
        sentences.append(f"Training failed in {broken:,} of them.")
    return " ".join(sentences)
