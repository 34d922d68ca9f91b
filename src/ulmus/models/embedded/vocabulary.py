"""Between tokens and text in the middle of a sequence, where tokenizers treat spaces differently."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from ulmus.core.errors import UlmusError

# Some chat templates state today's date, and a run has to repeat on any day.
_ASKS_THE_DATE, _DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""), datetime(2025, 1, 1)


class Vocabulary:
    def __init__(self, tokenizer: Any, ends: Iterable[int], known: int) -> None:
        """`known` is how many tokens the network has."""
        self.tokenizer, self._known = tokenizer, known
        self.ends = frozenset(ends)
        self.size = len(tokenizer)  # a network may have more outputs than this
        self._special = frozenset(tokenizer.all_special_ids)
        self._anchor = self.encode("\n")
        self._anchor_length = len(self._decode(self._anchor))
        self._pieces: dict[int, str] = {}

    def encode(self, text: str, *, start: bool = False) -> list[int]:
        """With `start`, the tokens that open a sequence are added."""
        text = text.encode(errors="replace").decode()  # a tokenizer refuses half of a character
        tokens = list(self.tokenizer.encode(text, add_special_tokens=start, verbose=False))
        if (last := max(tokens, default=0)) >= self._known:
            raise UlmusError(
                f"The model's tokenizer does not fit its network, which lacks {self._decode([last])!r}. "
                "Save the model with the tokenizer that it was trained with."
            )
        return tokens

    def as_chat(self, message: str) -> str:
        """The text up to where the model answers a user's message."""
        template = _ASKS_THE_DATE.sub(
            lambda call: call[1] + _DATE.strftime(call[2]) + call[1], self.tokenizer.get_chat_template()
        )
        text: str = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": message}],
            chat_template=template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return text

    def text(self, tokens: Sequence[int]) -> str:
        """What these tokens add to a text."""
        return self._decode([*self._anchor, *tokens])[self._anchor_length :]

    def piece(self, token: int) -> str:
        """The token's text; empty if it is special, or only a part of a character."""
        if token not in self._pieces:
            text = "" if token in self._special or token >= self.size else self.text([token])
            self._pieces[token] = "" if "\ufffd" in text else text
        return self._pieces[token]

    def spell(self, text: str) -> list[int]:
        """Tokens that add exactly this text, or none if the tokenizer offers none."""
        for tokens in (self.encode(text), self.encode("\n" + text)[len(self._anchor) :]):
            if self.text(tokens) == text:
                return tokens
        return []

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))
