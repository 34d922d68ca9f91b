"""The model that runs in this process."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, Protocol, Self

from ulmus.core.errors import UlmusError
from ulmus.core.model import Reply, Request
from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.form import Cursor
from ulmus.models.embedded.hardware import TURN
from ulmus.models.embedded.loading import DIFF_MARK, context_of, is_out_of_memory
from ulmus.models.embedded.row import Row
from ulmus.models.embedded.vocabulary import Vocabulary

_SMALL = 2_000_000_000  # parameters


class Decoder(Protocol):
    longest: int  # the most tokens that a row may come to

    def decode(self, rows: Sequence[Row], cancel: Event) -> None:
        """Finish every row."""

    def adapt(self, adapter: Adapter) -> None:
        """Use this adapter in place of the last one."""


@dataclass(frozen=True)
class ModelInfo:
    """What a model needs to know of its network, in a form that can be stored."""

    parameters: int
    context: int
    tokens: int  # how many it has embeddings for
    ends: list[int]  # the tokens that end a text
    writes_diffs: bool

    @classmethod
    def of(cls, network: Any) -> Self:
        ends = network.generation_config.eos_token_id
        ends = [end for end in (ends if isinstance(ends, list) else [ends]) if end is not None]
        writes_diffs = bool(getattr(network.config, DIFF_MARK, False))
        tokens = len(network.get_input_embeddings().weight)
        return cls(network.num_parameters(), context_of(network), tokens, ends, writes_diffs)


@contextlib.contextmanager
def out_of_memory_as(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise UlmusError(message) from None
        raise


class EmbeddedModel:
    batch = 32
    hosted = False

    def __init__(self, name: str, info: ModelInfo, tokenizer: Any, decoder: Decoder) -> None:
        self.name, self.decoder = name, decoder
        self.small = info.parameters < _SMALL
        self.chats = bool(tokenizer.chat_template)
        self.writes_diffs = info.writes_diffs
        self.context = min(info.context, decoder.longest)
        self._vocabulary = Vocabulary(tokenizer, {*info.ends, tokenizer.eos_token_id} - {None}, info.tokens)
        self._adapter: Adapter | None = None

    def overflow(self, request: Request) -> str | None:
        with TURN:
            return self._overflow(len(self.prepare(request)[1]), request)

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def generate(
        self, requests: Sequence[Request], cancel: Event | None = None, adapter: Adapter | None = None
    ) -> list[Reply]:
        with TURN:
            if adapter is not self._adapter:
                self.decoder.adapt(adapter or {})
                self._adapter = adapter
            started = [self._start(request) for request in requests]
            rows = [one[0] for one in started if not isinstance(one, Reply)]
            self._decode(rows, cancel)
            return [one if isinstance(one, Reply) else _mended(*one) for one in started]

    def transcript(self, request: Request, reply: Reply) -> tuple[list[int], int, list[int]]:
        """The tokens of the prompt and such a reply, where the reply starts, and where it had no choice."""
        rest, prompt, opening, overlap = self.prepare(request)
        text = (str(rest.form[0]) if overlap else "") + reply.text[len(opening) :]
        end = self._vocabulary.tokenizer.eos_token_id
        has_ended = reply.finish == "stop" and not request.form and end is not None
        written = self._vocabulary.spell(text) or self._vocabulary.encode(text)
        tokens, forced = [*prompt, *written, *[end] * has_ended][: self.context], []
        cursor = Cursor.start(rest.form)
        for position in range(len(prompt), len(tokens) if rest.form else 0):
            piece, (fixed, certain, _) = self._vocabulary.piece(tokens[position]), cursor.ahead()
            # A token may also be chosen for what it leaves to the next: " " before "3", and not " -".
            forced += [position] * (
                certain and fixed.startswith(piece) and not (fixed == piece and piece.isspace())
            )
            cursor = cursor.after(piece)
        return tokens, len(prompt), forced

    def _start(self, request: Request) -> Reply | tuple[Row, str, int]:
        """A row with what `prepare` says of its text, or the reply if no row is needed."""
        rest, prompt, opening, overlap = self.prepare(request)
        if request.continuation is None:
            if problem := self._overflow(len(prompt), request):
                return Reply(problem, "too_long", len(prompt))
            room = min(request.max_tokens + bool(overlap), self.context - len(prompt))
            return Row(rest, prompt, room, self._vocabulary), opening, overlap
        tokens = self._vocabulary.encode(request.continuation)
        if (length := len(prompt) + len(tokens)) > self.context:
            return Reply(
                f"a text of {length} tokens is past the context of {self.context}", "too_long", length
            )
        if not tokens:
            return Reply("", prompt_tokens=len(prompt), logprob=0.0)
        row = Row(replace(rest, logprob=True), prompt, len(tokens), self._vocabulary)
        row.force(tokens)
        return row, "", 0

    def prepare(self, request: Request) -> tuple[Request, list[int], str, int]:
        """The request as a row takes it, the prompt's tokens, and how to mend the row's text.

        A form's opening text is moved into the prompt, and the prompt's last token into the form, where it
        can merge with what follows. So the reply is that opening, then the row's text less that overlap.
        """
        opening = request.form[0] if request.form and isinstance(request.form[0], str) else ""
        if len(request.form) < 2:
            opening = ""
        for text in dict.fromkeys([request.text, request.preamble + request.prompt, request.prompt]):
            prompt = self._encode(text, request.chat, opening)
            if len(prompt) + min(request.max_tokens, self.context // 2) <= self.context:
                break
        if not request.form:
            return request, prompt, "", 0
        last = self._vocabulary.piece(prompt[-1]) if len(prompt) > 1 else ""
        rest = replace(request, form=(last, *request.form[bool(opening) :]))
        return rest, prompt[: len(prompt) - bool(last)], opening, len(last)

    def _encode(self, text: str, chat: bool, opening: str = "") -> list[int]:
        text = self._vocabulary.as_chat(text) if chat else text
        return self._vocabulary.encode(text + opening, start=not chat) or [
            min(self._vocabulary.ends, default=0)
        ]

    def _overflow(self, length: int, request: Request) -> str | None:
        least = max(1, min(request.max_tokens // 2, length // 2))  # of a reply that could be of use
        if length + least > self.context:
            return f"a prompt of {length} tokens leaves too little for a reply in a context of {self.context}"
        return None

    def _decode(self, rows: Sequence[Row], cancel: Event | None) -> None:
        with out_of_memory_as(
            f"The device ran out of memory for {self.name}. Free it and run the same command again, "
            "or start a run with a smaller model or --window."
        ):
            self.decoder.decode(rows, cancel or Event())


def _mended(row: Row, opening: str, overlap: int) -> Reply:
    reply = row.reply()
    return replace(reply, text=opening + reply.text[overlap:])
