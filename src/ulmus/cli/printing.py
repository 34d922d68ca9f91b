"""Results as text for a terminal."""

import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ulmus.core.errors import printable
from ulmus.core.records import out_of
from ulmus.report.digits import digits_for
from ulmus.report.evidence import evidence
from ulmus.report.found import baseline_name, failed_in_words, gain_in_words, seed_name, spending_in_words
from ulmus.report.patch import patch_in_words
from ulmus.report.trade_offs import CHOICE_ADVICE, trade_offs_in_words

_YIELD = ("operator", "model", "children", "valid", "elites", "records", "calls", "tokens", "dollars")


def summary_text(summary: Mapping[str, Any], *, genome: bool) -> str:
    if "annecs" in summary:
        return _poet_text(summary, genome=genome)
    settings, best, spend = summary["settings"], summary["best"], summary["spend"]
    found, failed = gain_in_words(summary["found"], summary["held_out"]), summary["found"]["failed_ideas"]
    opening = {
        "task": ": ".join(filter(None, (summary["task"], found["task"]))),
        "result": found["result"],
    }
    lines = [line for name, words in opening.items() for line in _wrapped(words, f"{name:<12}")]
    lines += _labelled(
        evidence(summary["confirmation"], best["unverified"] if best else "", summary["held_out"])
        | {"held out": _held_out(summary) if summary["held_out"] else ""}
    )
    for name, words in patch_in_words(patch := summary["patch"]).items():
        lines += _wrapped(words, f"{name:<12}")
    digits = digits_for([summary["best_seed_fitness"], best and best["fitness"]], 6)
    which_seed = f" ({baseline_name(summary['found'])})" if best and summary["found"]["seeds"] > 1 else ""
    rows = {
        "operator": ", ".join(settings["operator"]),
        "model": ", ".join(settings["model"]),
        "earlier": ", ".join(summary["former_models"]),
        "evaluated": f"{summary['evaluated']}{out_of(summary['budget'])}{_stopped(summary)}",
        "valid": summary["valid"],
        "niches": summary["niches"] if found["has_map"] else "",
        "past range": ", ".join(
            f"{n} elite{'s' * (n != 1)} in {name}" for name, n in summary["past_range"].items()
        ),
        "QD score": f"{summary['qd_score']:.6g}" if found["has_map"] else "",
        "best seed": f"{summary['best_seed_fitness']:.{digits}g}{which_seed}" if best else "",
        "best": f"{best['fitness']:.{digits}g} (individual {best['id']})"
        if best
        else "none: the seeds are not scored",
        "best is in": best["path"] if best else "",
        "model calls": summary["model_calls"],
        "spend": _spend(spend) if summary["model_calls"] else "",
        "unanswered": _unanswered(spend["unanswered"]),
        "ideas": f"{failed:,} failed or lost: `ulmus show DIR --failed` lists them" if failed else "",
        "digest": summary["digest"],
    }
    lines += ["", *_steps(found), *_labelled(rows)]
    if len(choices := summary.get("trade_offs", ())) > 1:
        lines += ["", *table(trade_offs_in_words(choices), words=0), CHOICE_ADVICE]
    if genome:
        lines += (spending := _spending(spending_in_words(summary["found"])))
        if spending and found["varies"]:
            lines.append("Scores vary, so a child may have beaten its parent by luck.")
    if summary["yield"] and (genome or len(summary["yield"]) > 1):
        lines += ["", *table([_YIELD, *map(_yield, summary["yield"])], words=2)]
    is_shown = genome and best and (patch or not summary["in_repository"])
    text = patch["text"].replace("\r\n", "\n") if patch else best and best["genome"]
    return printable("\n".join([*lines, "", text.rstrip()] if is_shown else lines))


def failed_idea_text(step: Mapping[str, Any]) -> str:
    said = failed_in_words(step)
    parts = said["why"], f"{said['cost']}; {said['maker']}"
    lines = _wrapped(said["idea"], f"{said['id']:<8}") + [
        line for part in parts for line in _wrapped(part, " " * 10)
    ]
    return printable("\n".join(lines))


def _steps(found: Mapping[str, Any]) -> list[str]:
    if not found["steps"]:
        return []
    lines = ["What made it, in order" + (":" if found["varies"] else ", each with its share of the gain:")]
    for step in found["steps"]:
        maker = step["maker"] and f"individual {step['id']}: {step['maker']}"
        lines += _wrapped(step["idea"], f"{step['share'] or '-':>6}  ")
        lines += _wrapped("; ".join(filter(None, (step["change"], step["cost"], maker))), " " * 10)
    return [*lines, *_wrapped(" ".join(found["notes"]), ""), ""]


def _spending(spending: Mapping[str, Any]) -> list[str]:
    lines = []
    if rows := [(row["what"], row["share"], row["cost"]) for row in spending["spent_on"]]:
        lines += ["", *table([("the model calls went on", "share", "cost"), *rows])]
    if moves := spending["moves"]:
        counts = "children", "valid", "gains"
        cells = ([row["move"], *(f"{row[name]:,}" for name in counts), row["cost"]] for row in moves)
        lines += ["", *table([("move", *counts, "cost"), *cells])]
    return lines


def _labelled(rows: Mapping[str, object]) -> list[str]:
    return [f"{name:<12}{value}" for name, value in rows.items() if value != ""]


def _wrapped(words: str, start: str) -> list[str]:
    """The words after `start`, and under one another if they do not fit the terminal."""
    width = max(min(shutil.get_terminal_size((120, 0)).columns, 120), len(start) + 30)
    return textwrap.wrap(
        words, width, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False
    )


def _poet_text(summary: Mapping[str, Any], *, genome: bool) -> str:
    settings, best = summary["settings"], summary["best"]
    rows = {
        "generator": settings["generator"],
        "model": ", ".join(settings["model"]),
        "iterations": f"{summary['iteration']} of {settings['iterations']}{_stopped(summary)}",
        "admitted": f"{summary['valid']} of {summary['evaluated']} children",
        "solved": textwrap.shorten(", ".join(map(str, summary["solved"])), 100, placeholder=" ..."),
        "ANNECS": summary["annecs"],
        "transfers": summary["transfers"],
        "steps": f"{summary['steps']:,}" if summary["steps"] else "",
        "repairs": ", ".join(f"{kind} in {count:,}" for kind, count in summary["repairs"].items()),
        "model calls": summary["model_calls"],
        "spend": _spend(summary["spend"]) if summary["model_calls"] else "",
        "unanswered": _unanswered(summary["spend"]["unanswered"]),
        "digest": summary["digest"],
    }
    lines = [*_labelled({"task": "poet"}), *_wrapped(summary["result"], f"{'result':<12}"), *_labelled(rows)]
    if genome and best:
        lines += [
            "",
            f"Environment {best['id']}, with a score of {best['fitness']:.6g}:",
            without_sky(best["genome"]),
        ]
    return printable("\n".join(lines))


def _stopped(summary: Mapping[str, Any]) -> str:
    return f", stopped by {summary['ended_by']}" if summary["ended_by"] else ""


def print_replay_outcome(replay: Path | None, digest: str) -> None:
    from ulmus.results import open_run

    if replay and open_run(replay).digest == digest:
        print(f"The archive equals that of {replay}.", file=sys.stderr)
    elif replay:
        print(f"Nothing was compared: {replay} has another length by now.", file=sys.stderr)


def without_sky(terrain: str) -> str:
    return re.sub(r"\A(-+\n)+", "", terrain).rstrip()


def _held_out(summary: Mapping[str, Any]) -> str:
    digits = digits_for((summary["held_out"][name] for name in ("seed", "best")), 6)
    seed = seed_name(summary["held_out"]["seed_id"], summary["found"]["seeds"])

    def told(name: str) -> str:
        score, feedback = summary["held_out"][name], " ".join(summary["held_out"]["feedback"][name].split())
        return ("failed" if score is None else f"{score:.{digits}g}") + f" ({feedback:.100})" * bool(feedback)

    mark = f"; unverified: {why}" if (why := summary["held_out"]["unverified"]) else ""
    return f"{told('best')} for the best, against {told('seed')} for {seed}{mark}"


def _spend(spend: Mapping[str, Any]) -> str:
    cost = "no known price" if spend["dollars"] is None else f"${spend['dollars']:,.4f}"
    cached = f" ({spend['cached_tokens']:,} cached)" if spend["cached_tokens"] else ""
    return f"{cost}, for {spend['prompt_tokens']:,} tokens in{cached} and {spend['reply_tokens']:,} out"


def _unanswered(tries: Mapping[str, Any]) -> str:
    count = tries["requests"]
    most = f"${tries['dollars']:,.4f}" if tries["dollars"] else f"{tries['tokens']:,} tokens"
    return f"{count:,} request{'s' * (count != 1)} with no known bill: at most {most} more" if count else ""


def _yield(row: Mapping[str, Any]) -> list[str]:
    counts = [*(row[name] for name in _YIELD[2:7]), row["prompt_tokens"] + row["reply_tokens"]]
    dollars = "?" if row["dollars"] is None else f"{row['dollars']:,.4f}"
    return [row["operator"], row["model"] or "-", *(f"{count:,}" for count in counts), dollars]


def table(rows: Sequence[Sequence[str]], words: int = 1) -> list[str]:
    """Lay out rows as lines. The first `words` columns are set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[at]) if at < words else cell.rjust(widths[at]) for at, cell in enumerate(row)
        )
        for row in rows
    ]
