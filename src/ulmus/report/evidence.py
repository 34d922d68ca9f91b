"""Remarks on how far a run's best score can be trusted, for the terminal, the report and the page."""

from collections.abc import Mapping, Sequence
from typing import Any


def evidence(
    confirmation: Mapping[str, Any] | None, unverified: str, held_out: Mapping[str, Any] | None
) -> dict[str, str]:
    """The remarks, by title. `confirmation` and `held_out` are those of the run's summary."""
    remarks = {}
    if unverified:
        remarks["unverified"] = f"its score could be forged or wrong: {unverified}"
    if held_out and held_out["best"] is None and held_out["seed"] is not None:
        remarks["caution"] = (
            "the best failed the held-out check, which the seed passed: do not use it as it is"
        )
    if not confirmation:
        return remarks
    if count := confirmation.get("examples"):
        flattery = (
            f"the best was chosen on {count:,} example{'s' * (count != 1)}, and its score there flatters it"
        )
        return remarks | {"selection": flattery}
    if confirmation["dropped"]:
        remarks["dropped"] = confirmation["dropped"]
    count, spent = confirmation["measurements"], confirmation["evaluations"]
    cost = f"measuring again took {spent:,} evaluation{'s' * (spent != 1)} in all"
    if not confirmation["varies"]:
        failures = confirmation["failures"]
        outcome = f"failed in {failures} of its repeats" if failures else "scored the same twice"
        return remarks | {"repeats": f"the best {outcome}; {cost}"}
    if confirmation["gain"] is None:
        gain = f"no gain shown: the best is still seed {confirmation['seed_id']}"
    else:
        seed = f"seed {confirmation['seed_id']}" if confirmation["seed_id"] else "the seed"
        gain = (
            f"{confirmation['gain']:.4g} over {seed}"
            f"{span(confirmation['gain_interval'], 4)}, with the two measured in turn"
        )
    failed = f"; it failed in {confirmation['failures']} more" * bool(confirmation["failures"])
    mean = f"scores vary, and the best has the mean of {count} fresh ones{span(confirmation['interval'], 6)}"
    return remarks | {"gain": gain, "measured": mean + failed, "repeats": cost}


def span(interval: Sequence[float] | None, digits: int) -> str:
    return f" (95 % interval {interval[0]:.{digits}g} to {interval[1]:.{digits}g})" if interval else ""
