"""A language model as the judge of quality and of diversity (OpenELM section 2 and Figure 1)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ulmus.core.errors import CUT_OFF, CandidateError, UsageError
from ulmus.core.fences import fenced
from ulmus.core.model import Reply, Request, is_instructed
from ulmus.core.reasoning import without_reasoning
from ulmus.judges import context

_HOSTED_TOKENS = 4096  # a reasoning model spends most of them before it answers
_VERDICT_TOKENS = 64
_VERDICT_WORDS = 4  # in a line that gives the verdict, and does not argue
_MARKS = tuple(f"{mark}/10" for mark in range(1, 11))  # so that none is the start of another
_REMEDY = " (a stronger model as --judge may help)"
_ALONE = " Say nothing else."
_SCALE = re.compile(r"(/|out of) ?10|\b1 ?(-|to) ?10\b", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w-])")

T = TypeVar("T")


@dataclass(frozen=True)
class Judge:
    """Questions for a language model. In a scorer, each call is logged, counted and within the run's caps.

    Args:
        model: Such as "openai:gpt-6-luna". By default the setting `judge`, or else the run's first model.
    """

    model: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | None):
            raise UsageError("A Judge takes a model's name. Give a Python object as judge= of ulmus.evolve.")

    @property
    def has_logprobs(self) -> bool:
        """Whether `logprobs` works, which it does with an embedded model."""
        return not context.current().model("judge", self.model).hosted

    def rate(self, text: str, question: str) -> float:
        """From 1 to 10. With an embedded model it is the mean under the ten answers' probabilities."""
        question = f"{question} Answer with a whole number from 1 (worst) to 10 (best)."
        if self.has_logprobs:
            shares = _shares(_MARKS, self._odds(text, question, _MARKS))
            return sum(mark * share for mark, share in enumerate(shares.values(), 1))
        said = self._verdict_on(text, question)
        mark = _verdict(_SCALE.sub("", said), lambda part: set(map(float, _NUMBER.findall(part))))
        if mark is None or not 1 <= mark <= 10:
            raise CandidateError(f"the judge gave no number from 1 to 10, but {said[:100]!r}{_REMEDY}")
        return mark

    def choose(self, text: str, question: str, options: Sequence[str]) -> dict[str, float]:
        """The probability of each option. A hosted model gives all of it to one.

        A small model names one option whatever the text. So it is asked the other way round: how likely
        is the text, after each answer?
        """
        if isinstance(options, str) or len(set(options)) < 2:
            raise UsageError(f"A judge needs two or more options to choose among, and got {options!r:.80}.")
        if context.current().model("judge", self.model).small:
            pairs = [(f"Question: {question}\nAnswer: {option}\n\nThe text:\n", text) for option in options]
            return _shares(options, np.array([total for total, _ in self._likelihoods(pairs, chat=False)]))
        question = f"{question} Answer with one of these: {', '.join(options)}."
        if self.has_logprobs:
            return _shares(options, self._odds(text, question, options))
        said = self._verdict_on(text, question)
        names = "|".join(re.escape(option.casefold()) for option in sorted(options, key=len, reverse=True))
        chosen = _verdict(said.casefold(), lambda part: set(re.findall(rf"(?<!\w)(?:{names})(?!\w)", part)))
        if chosen is None:
            raise CandidateError(f"the judge named none of the options, or several: {said[:100]!r}{_REMEDY}")
        return {option: float(option.casefold() == chosen) for option in options}

    def answer(self, prompts: Sequence[str], *, max_tokens: int = 64) -> list[str]:
        """The model's likeliest reply to each. One too small to chat continues the prompt for a line.

        `max_tokens` is for an embedded model. A hosted one has room to reason as well.
        """
        return [without_reasoning(reply.text).strip() for reply in self._replies(prompts, max_tokens)]

    def _verdict_on(self, text: str, question: str) -> str:
        """Of a reply that was cut off, only a short first line counts as the verdict."""
        [reply] = self._replies([_asking(text, question) + _ALONE], _VERDICT_TOKENS)
        said = re.sub(r"(?m)^[ \t]*```+[a-z]*[ \t\r]*$", "", without_reasoning(reply.text)).lstrip()
        if reply.finish != "length":
            return said.strip()
        first, ended, _ = said.partition("\n")
        if not ended or len(first.split()) > _VERDICT_WORDS:
            raise CandidateError(f"the judge gave no verdict: {CUT_OFF}{_REMEDY}")
        return first

    def _replies(self, prompts: Sequence[str], max_tokens: int) -> Sequence[Reply]:
        here = context.current()
        model = here.model("judge", self.model)
        chat = is_instructed(model)
        requests = [
            Request(
                prompt if chat else prompt.rstrip(" "),
                chat=chat,
                stop=() if chat else (r"(?<=\S)\s*\n",),
                max_tokens=max_tokens + _HOSTED_TOKENS * (model.hosted and chat),
                temperature=0,
            )
            for prompt in ([prompts] if isinstance(prompts, str) else prompts)
        ]
        return context.answered(here.ask("judge", model, requests))

    def logprobs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each prompt and continuation, the mean log-probability of the continuation's tokens."""
        # Tokens begin with their space, so one that ends the prompt goes to the continuation.
        cut = [(prompt.rstrip(" "), prompt[len(prompt.rstrip(" ")) :] + rest) for prompt, rest in pairs]
        return [total / max(1, tokens) for total, tokens in self._likelihoods(cut, chat=False)]

    def _odds(self, text: str, question: str, options: Sequence[str]) -> context.Array:
        chat = context.current().model("judge", self.model).chats
        prompt = _asking(text, question) + ("" if chat else "\nAnswer:")
        pairs = [(prompt, option if chat else f" {option}") for option in options]
        return np.array([total for total, _ in self._likelihoods(pairs, chat=chat)])

    def _likelihoods(self, pairs: Sequence[tuple[str, str]], *, chat: bool) -> list[tuple[float, int]]:
        here = context.current()
        model = here.model("judge", self.model)
        if model.hosted:
            raise UsageError(
                f"{model.name} gives no log-probabilities. Use an hf: model as --judge, or score its answers."
            )
        requests = [
            Request(prompt, chat=chat, continuation=rest, max_tokens=len(rest.encode(errors="replace")))
            for prompt, rest in pairs
        ]
        replies = context.answered(here.ask("judge", model, requests))
        return [(reply.logprob or 0.0, reply.tokens) for reply in replies]


def _asking(text: str, question: str) -> str:
    return f"{fenced(text, 'text')}\n\n{question}"


def _verdict(said: str, found_in: Callable[[str], set[T]]) -> T | None:
    """The only one in the reply, or else in its first line or its last."""
    lines = said.strip().split("\n")
    return next(
        (found.pop() for part in (said, lines[0], lines[-1]) if len(found := found_in(part)) == 1), None
    )


def _shares(options: Sequence[str], logprobs: context.Array) -> dict[str, float]:
    weights = np.exp(logprobs - logprobs.max())
    return dict(zip(options, (weights / weights.sum()).tolist(), strict=True))
