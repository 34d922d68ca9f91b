"""The models that rollouts ask: the run's task model, and those that the user's own clients reach."""

import threading
from functools import partial

from ulmus.core.errors import Announce, UsageError
from ulmus.core.model import Model, Reply
from ulmus.models.hosted.model import REJECTED
from ulmus.models.hosted.prices import Tariff, given_price, listed_price
from ulmus.models.spec import Sampling
from ulmus.pipelines.tracing.batching import Batcher
from ulmus.pipelines.tracing.own_calls import Outgoing, OwnCall
from ulmus.run.blocking import BlockingCaller
from ulmus.run.log import Call
from ulmus.run.model_pool import ModelPool
from ulmus.tasks.judge_models import JudgeModels, default_judge
from ulmus.tasks.observing import unobserved
from ulmus.tasks.settings import EvaluationSettings

_MAKERS = {"claude": "anthropic", "gemini": "google"}  # by the start of a model's name. Others are OpenAI's


def is_rejection(reply: Reply) -> bool:
    return reply.finish == "refused" and reply.text.startswith(REJECTED)


class TaskModel:
    """The model behind `Prompt.ask`. It is loaded when it is first asked, and samples in its own way."""

    def __init__(self, pool: ModelPool, settings: EvaluationSettings) -> None:
        self.announce: Announce = lambda activity: None
        self.sampling: Sampling = default_judge(settings)
        self._models = JudgeModels(pool, trusts_scorer=True)
        self._settings = settings.model_copy(update=dict.fromkeys(Sampling.model_fields))

    def load(self) -> Model:
        with unobserved():
            return self._models.load("judge", None, self._settings, self.announce)


class Calls:
    """Makes the calls of all rollouts, within the run's caps."""

    def __init__(self, caller: BlockingCaller, pool: ModelPool, settings: EvaluationSettings) -> None:
        self.task_model, self.batcher = TaskModel(pool, settings), Batcher(caller)
        self._caller, self._settings, self._warn = caller, settings, pool.warn
        self._tariffs: dict[tuple[str, str], Tariff] = {}
        self._lock = threading.Lock()

    def logged(self, call: Call) -> Reply | None:
        return self._caller.log.reply(call.key)

    def ask(self, model: Model, call: Call) -> Reply:
        if not model.hosted:
            return self.batcher.ask(model, call)
        is_limited = bool(self.task_model.sampling.max_tokens)  # then a cut-off reply is what was asked for
        return self._caller.ask(model, [call], lambda reply: is_limited)[0]

    def model_for(self, outgoing: Outgoing) -> OwnCall:
        with self._lock, unobserved():
            if (key := (outgoing.model, outgoing.address)) not in self._tariffs:
                self._tariffs[key] = self._tariff(*key)
            return OwnCall(outgoing, self._tariffs[key])

    def _tariff(self, model: str, address: str) -> Tariff:
        maker = next((maker for start, maker in _MAKERS.items() if model.startswith(start)), "openai")
        rates = self._settings.price
        price = listed_price(model, address, maker) or (given_price(rates) if rates else None)
        if price is None and self._settings.budget_dollars is not None:
            raise UsageError(
                f"The run has a cap in dollars, and the price of {model}, which the pipeline calls, is not "
                "known. Give price=(PROMPT, REPLY) in dollars for a million tokens, or cap the calls instead."
            )
        return Tariff(price, partial(self._warn_of, model))

    def _warn_of(self, model: str, news: str) -> None:
        self._warn(f"{model} {news}.")
