"""The page's list of facts, and its table of rates."""

from dataclasses import asdict
from typing import Any

from freespeed import words
from freespeed.console.banner import sentence
from freespeed_client import Episodes, Status

Fact = tuple[str, bool | None]
"""Its text and, where that applies, whether it is good news."""


def facts(now: Status, last_problem: str) -> dict[str, Fact]:
    """By the name of each place on the page. The `last_problem` is shown once it is over."""
    problems = [
        now.pause_cause and f"Paused because {now.pause_cause}",
        now.storage_problem and f"A restart may forget the last change: {now.storage_problem}",
        words.problem(now.problem, now.problem_age),
    ]
    none = f"None now. The last was: {last_problem}" if last_problem else "None"
    limits = (words.limit(x, now.binding_limit) for x in sorted(now.limits, key=lambda x: x.rate))
    figures = (f"{x.name.replace('_', ' ')} {words.figure(x)}" for x in now.figures)
    agrees = {"agrees": True, "disagrees": False}.get(now.response)
    return {
        "problem": ("\n".join(filter(None, problems)), False) if any(problems) else (none, None),
        "limits": ("\n".join(limits) or "None", None),
        "policy": (sentence(words.policy(now)), now.policy_connected),
        "driver": (sentence(words.driver(now)), now.driver_connected),
        "episode": (f"{now.episode}, at source step {now.source_position:.0f}", None),
        "profile": (f"{now.profile}, with the rule {now.rule}", None),
        "response": (sentence(words.RESPONSES[now.response]), agrees),
        "figures": ("\n".join(map(sentence, figures)) or "None yet", None),
    }


def episodes(report: Episodes) -> dict[str, Any]:
    """The table of rates and its notes, the last episode, and the trial's next step."""
    last, notes = report.latest[-1] if report.latest else None, words.left_out(report)
    if report.storage_problem:
        notes.append(f"A restart may forget episodes: {report.storage_problem}")
    return {
        "table": words.rates_table(report),
        "notes": "\n".join(notes),
        "last": last and {"text": words.episode(last), **asdict(last)},
        "trial": report.trial and asdict(report.trial),
    }
