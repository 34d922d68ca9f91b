"""A stand-in that keeps a bill as a service does: for all that it begins, whoever hears the reply."""

from random import Random

from tests.services import chat

PRICE = "2,10"  # dollars for a million tokens


def limit(call):
    return call.body.get("max_completion_tokens") or call.body["max_tokens"]


def program(call):
    """It depends on the request's seed, and not on its limit."""
    return f"```python\ndef f():\n    return {Random(call.body['seed']).uniform(1, 5):.4f}\n```"


class Biller:
    """`needs(call)` gives the tokens of reasoning and reply. With a lower limit, the reply is `cut`."""

    def __init__(self, needs=lambda call: 2000, cut=""):
        self.needs, self.cut, self.bills, self.tokens = needs, cut, [], []

    @property
    def dollars(self):
        return sum(self.bills)

    def __call__(self, call):
        needed, prompt = self.needs(call), len(call.text) // 3
        tokens = min(needed, limit(call))
        self.bills.append(prompt * 2e-6 + tokens * 10e-6)
        self.tokens.append(prompt + tokens)
        status, body = chat(program(call)) if tokens == needed else chat(self.cut, "length")
        return status, body | {"usage": {"prompt_tokens": prompt, "completion_tokens": tokens}}
