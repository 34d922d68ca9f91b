"""The log of a POET run, which adds its rounds, its agents and the results of its learner."""

import json
from dataclasses import asdict
from typing import Any

from ulmus.core.errors import UlmusError
from ulmus.llm_poet.pairs import Agent, Pair, Round, Transfer
from ulmus.run.database import FILENAME
from ulmus.run.log import Log
from ulmus.run.rows import individual_of

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS rounds (iteration INTEGER PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS agents (key TEXT PRIMARY KEY, body BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID",
)


class PoetLog(Log):
    def create_tables(self) -> None:
        """Create POET's tables. Call it before saving the first header, after which readers need them."""
        self.together(*map(self._statement, _SCHEMA))

    def forget_results(self) -> None:
        self.together(self._statement("DELETE FROM results"), self._statement("DELETE FROM agents"))

    def add_round(self, one: Round) -> None:
        self.together(
            self._statement("INSERT INTO rounds VALUES (?, ?)", one.iteration, json.dumps(asdict(one)))
        )

    def rounds(self, after: int = 0) -> list[Round]:
        return self._read(_round, "SELECT body FROM rounds WHERE iteration > ? ORDER BY iteration", after)

    def first_round(self) -> str:
        """The first round as it is stored, or an empty text if there is none."""
        return "".join(body for [body] in self._select("SELECT body FROM rounds ORDER BY iteration LIMIT 1"))

    def add_results(self, results: dict[str, Any], agents: dict[str, bytes], node: str | None = None) -> None:
        """Log results with the agents that they name, and the node that trained those."""
        results = results | {f"node {key}": node for key in agents if node}
        self.together(
            *(self._statement("INSERT OR IGNORE INTO agents VALUES (?, ?)", *row) for row in agents.items()),
            *(
                self._statement("INSERT OR IGNORE INTO results VALUES (?, ?)", key, json.dumps(result))
                for key, result in results.items()
            ),
        )

    def result(self, key: str) -> Any:
        return next(iter(self._read(json.loads, "SELECT body FROM results WHERE key = ?", key)), None)

    def node(self, agent: Agent) -> str | None:
        name: str | None = self.result(f"node {agent.key}")
        return name

    def agent(self, agent: Agent) -> bytes:
        if not (rows := self._select("SELECT body FROM agents WHERE key = ?", agent.key)):
            raise UlmusError(f"{self.folder / FILENAME} is damaged: it lacks an agent.")
        return bytes(rows[0][0])


def _round(body: str) -> Round:
    saved = json.loads(body)
    parts: dict[str, Any] = {
        "pairs": list(map(_pair, saved["pairs"])),
        "births": list(map(individual_of, saved["births"])),
        "transfers": [Transfer(**transfer) for transfer in saved["transfers"]],
    }
    return Round(**saved | parts)


def _pair(saved: dict[str, Any]) -> Pair:
    agents: dict[str, Any] = {name: saved[name] and Agent(**saved[name]) for name in ("agent", "champion")}
    saved["recent"] = tuple(saved["recent"])
    return Pair(**saved | agents)
