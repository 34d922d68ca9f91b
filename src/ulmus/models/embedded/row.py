"""One sample while it is being written.

A row chooses each token from the logits at its own position, with its own generator. Drafts only decide
which positions are computed together, so they cannot change what is sampled.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

import numpy as np
import regex

from ulmus.core import fences
from ulmus.core.model import Reply, Request
from ulmus.core.reasoning import without_reasoning
from ulmus.models.embedded.drafts import Lookup
from ulmus.models.embedded.form import Cursor
from ulmus.models.embedded.sampling import Logits, log_probability, sample, sample_allowed
from ulmus.models.embedded.vocabulary import Vocabulary


class Row:
    def __init__(self, request: Request, prompt: Sequence[int], room: int, vocabulary: Vocabulary) -> None:
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.room = room  # how many tokens it may add
        self.finish: Literal["stop", "length"] | None = None
        self.logprob = 0.0
        self.exact = request.logprob or request.temperature == 0  # in a sample, chance hides slight errors
        self._request, self._vocabulary = request, vocabulary
        self._rng = np.random.default_rng(request.seed)
        self._lookup = Lookup(prompt, room)
        self._stops = [regex.compile(pattern) for pattern in request.stop]
        self._bias = [
            (spelt[0], bias) for text, bias in request.bias if len(spelt := vocabulary.spell(text)) == 1
        ]
        self._cursor = Cursor.start(request.form) if request.form else None
        self._forced: deque[int] = deque()
        self._stopped_text: str | None = None
        self._so_far = ""  # for the stop conditions
        self._force_fixed_text()

    def force(self, tokens: Sequence[int]) -> None:
        """Take these tokens next, whatever the logits say."""
        self._forced.extend(tokens)
        for token in tokens:
            self._lookup.append(token)

    def draft(self, worth: float) -> list[int]:
        """The likely next tokens: those with a chance above `worth`, if that can be told."""
        guess, cursor = list(self._forced), self._cursor
        for token in self._lookup.guess(worth):
            if cursor is not None and not (cursor := cursor.after(self._vocabulary.piece(token))):
                break
            guess.append(token)
        return guess[: self.prompt_length + self.room - len(self.tokens) - 1]

    def take(self, logits: Logits) -> None:
        """Choose the next token from the network's output after the present ones."""
        token = self._forced.popleft() if self._forced else self._choose(logits)
        if token is None:
            self.finish = "stop" if self._cursor and self._cursor.complete else "length"
            return
        if self._request.logprob:
            self.logprob += log_probability(logits, token)
        self.tokens.append(token)
        self._force_fixed_text()
        if self._is_over(token):
            self.finish = "stop"
        elif len(self.tokens) - self.prompt_length >= self.room:
            self.finish = "length"

    def reply(self) -> Reply:
        assert self.finish is not None
        logprob = self.logprob if self._request.logprob else None
        text = self._text() if self._stopped_text is None else self._stopped_text
        return Reply(text, self.finish, self.prompt_length, len(self.tokens) - self.prompt_length, logprob)

    def _choose(self, logits: Logits) -> int | None:
        if self._bias:
            logits = logits.copy()
            for token, bias in self._bias:
                logits[token] += bias
        if self._cursor is None:
            self._lookup.append(
                token := sample(logits, self._request.temperature, self._request.top_p, self._rng)
            )
            return token
        return self._choose_in_form(logits, self._cursor)

    def _choose_in_form(self, logits: Logits, cursor: Cursor) -> int | None:
        """A line end closes a slot whatever the form has next, since the model cannot know what that is."""
        closed = cursor.past_the_slot()

        def allowed(token: int) -> bool:
            if token in self._vocabulary.ends:
                return cursor.complete
            piece = self._vocabulary.piece(token)
            return bool(piece and (cursor.after(piece) or (piece[0] == "\n" and closed)))

        chosen = sample_allowed(logits, self._request.temperature, allowed, self._rng)
        if chosen is None:
            return None
        if moved := cursor.after(self._vocabulary.piece(chosen)):
            self._cursor = moved
            self._lookup.append(chosen)
            return chosen
        self._cursor = closed
        if closed.must_end:
            return None
        self._force_fixed_text()
        return self._forced.popleft() if self._forced else self._choose_in_form(logits, closed)

    def _force_fixed_text(self) -> None:
        if self._forced or self._cursor is None:
            return
        text, certain, before_slot = self._cursor.ahead()
        if certain:
            tokens = self._vocabulary.spell(text)
            # The last token is left to the model, as it may run on into the slot: ", " and "-3" make " -".
            if tokens and before_slot and self._vocabulary.piece(tokens[-1]):
                tokens.pop()
            self.force(tokens)
            self._cursor = self._cursor.after(self._vocabulary.text(tokens))

    def _is_over(self, token: int) -> bool:
        if not self._forced and (token in self._vocabulary.ends or (self._cursor and self._cursor.must_end)):
            return True
        if self._stops:
            piece = self._vocabulary.piece(token)
            text = self._so_far = self._so_far + piece if piece else self._text()
            if ends := [match.start() for stop in self._stops if (match := stop.search(text))]:
                if self._may_stop(text[: min(ends)]):
                    self._stopped_text = text[: min(ends)]
                else:  # the reply runs to its own end
                    self._stops = []
        return self._stopped_text is not None

    def _may_stop(self, text: str) -> bool:
        """In a chat, a fence may be one inside the answer, or end a block of reasoning."""
        if not (self._request.chat and text.endswith("```")):
            return True
        return fences.may_stop(without_reasoning(text), self._request.prompt)

    def _text(self) -> str:
        written = self.tokens[self.prompt_length :]
        return self._vocabulary.text(
            written[:-1] if written and written[-1] in self._vocabulary.ends else written
        )
