"""The files in which a run keeps its comparisons with PPO alone."""

import contextlib
from pathlib import Path

from pydantic import ValidationError

from ulmus.llm_poet.ppo_alone.gains import Gains
from ulmus.run.run_files import write_run_file


def write_gains(folder: Path, gains: Gains) -> None:
    write_run_file(folder, f"gains-{gains.match}.json", gains.model_dump_json(indent=2).encode())


def read_gains(folder: Path, digest: str) -> list[Gains]:
    """Read the comparisons that were measured on the run as it now stands."""
    found = []
    for match in ("pair", "lineage"):
        with contextlib.suppress(OSError, ValidationError):
            found.append(Gains.model_validate_json((folder / f"gains-{match}.json").read_bytes()))
    return [gains for gains in found if gains.digest == digest]
