"""Results as text for a terminal."""

import re
from collections.abc import Mapping
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """A model's text cannot move the cursor or retitle the window."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def summary_text(summary: Mapping[str, Any], *, genome: bool) -> str:
    settings, best = summary["settings"], summary["best"]
    rows = {
        "task": summary["task"],
        "operator": ", ".join(settings["operator"]),
        "model": ", ".join(settings["model"]),
        "evaluated": f"{summary['evaluated']} of {summary['budget']}",
        "valid": summary["valid"],
        "niches": summary["niches"],
        "QD score": f"{summary['qd_score']:.6g}",
        "best": f"{best['fitness']:.6g} (individual {best['id']})"
        if best
        else "none: the seeds are not scored",
        "model calls": summary["model_calls"],
        "digest": summary["digest"],
    }
    lines = [f"{name:<12}{value}" for name, value in rows.items() if value != ""]
    return printable("\n".join([*lines, "", best["genome"].rstrip()] if genome and best else lines))
