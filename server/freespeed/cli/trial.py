"""`freespeed trial`. The sidecar says what is next; this asks the operator and sets the rate."""

import sys
import threading
from queue import Empty, Queue
from typing import Annotated

import typer

from freespeed import words
from freespeed.cli.connection import Connection, connecting
from freespeed.cli.episodes import table_lines, warn_of
from freespeed.cli.options import parse_rate
from freespeed.cli.signals import stop_on_signal
from freespeed_client import Episodes, OperatorClient

_POLL_SECONDS = 0.2
_LATEST = 5
_KEYS = {"s": "success", "f": "failure", "d": "discard"}
_HOW = (
    "End each episode with its outcome: type s (success), f (failure) or d (discard) and Enter,\n"
    "or use the console or the driver. Pause while you set the scene up; that time is not counted."
)


@connecting
def trial(
    connection: Connection,
    target: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="The rate to aim for. [default: the highest allowed]"),
    ] = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Count no earlier episode, as for a new task.")
    ] = False,
) -> None:
    """Find the rate at which the task still succeeds, in at most 60 episodes on the robot.

    It asks before each rise of the rate, and never ends a pause. After Ctrl-C, the same command
    goes on where it stopped.
    """
    stop = stop_on_signal()
    with connection.operator() as operator:
        step = operator.start_trial(None if target is None else parse_rate(target), afresh)
        typer.echo(f"A trial towards {step.target:g}x." + (f" {_HOW}" if step.remaining else ""))
        guide = _Guide(operator)
        while not stop.is_set() and guide.take_turn():
            pass
        report = operator.episodes()
        typer.echo("\n".join(["", *table_lines(report), ""]))
        assert report.trial
        going_on = "The trial is not finished; `freespeed trial` goes on with it."
        typer.echo(going_on if report.trial.remaining else "\n".join(_sentences(report.trial.text)))
        typer.echo(f"The rate is now {operator.status().resume_rate:g}x.")


def _sentences(text: str) -> list[str]:
    return text.replace(". ", ".\n").splitlines()


class _Guide:
    """It never blocks on the keyboard, so it steps back even while a question is open."""

    def __init__(self, operator: OperatorClient) -> None:
        self._operator, self._typed = operator, Queue[str | None](1)
        self._seen = operator.episodes(_LATEST).latest
        self._said: list[str] = []
        self._asked, self._problem = 0.0, ""
        self._keyboard = True
        threading.Thread(target=self._read_keyboard, name="keyboard", daemon=True).start()

    def take_turn(self) -> bool:
        """Look at the sidecar and the keyboard once. Returns whether to go on."""
        report, now = self._operator.episodes(_LATEST), self._operator.status().resume_rate
        self._tell(report)
        step = report.trial
        assert step
        if step.rate < now:
            now = self._operator.set_rate(step.rate, only_lower=True).resume_rate
            typer.echo(f"Lowered the rate to {now:g}x.")
        rise = step.rate if step.rate > now and not step.blocked else 0.0
        if not (rise or step.remaining):
            return False
        if rise and rise != self._asked:
            typer.echo(f"Raise the rate to {rise:g}x? Keep the robot's stop within reach. [y/n]")
        self._asked = rise
        if rise and not self._keyboard:
            typer.echo("The input has ended, so the answer is no.")
            return False
        try:
            return self._obey(self._typed.get(timeout=_POLL_SECONDS))
        except Empty:
            return True

    def _tell(self, report: Episodes) -> None:
        assert report.trial
        for episode in report.latest:
            if episode not in self._seen:
                typer.echo(words.episode(episode))
        self._seen = report.latest
        sentences = _sentences(report.trial.text)
        for sentence in sentences if report.trial.remaining else ():
            if sentence not in self._said:
                typer.echo(sentence)
        if report.storage_problem not in ("", self._problem):
            typer.echo(f"warning: a restart may forget this: {report.storage_problem}", err=True)
        self._said, self._problem = sentences, report.storage_problem

    def _obey(self, word: str | None) -> bool:
        if word is None:
            self._keyboard = False
        elif (outcome := _KEYS.get(word, word)) in _KEYS.values():
            warn_of(self._operator.reset(outcome))
        elif self._asked and word in ("y", "yes"):
            # An outcome or a limit may have come since the question.
            step, asked, self._asked = self._operator.episodes().trial, self._asked, 0.0
            if step and (step.rate, step.blocked) == (asked, False):
                paused = self._operator.set_rate(asked).paused
                typer.echo(f"Raised the rate to {asked:g}x." + " The robot stays paused." * paused)
        elif self._asked and word in ("n", "no"):
            return False
        elif word:
            typer.echo("Type y or n." if self._asked else "Type s, f or d, or Ctrl-C to stop.")
        return True

    def _read_keyboard(self) -> None:
        # Unbuffered: a thread that waits inside a buffered reader would abort the program's exit.
        try:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                for line in keyboard:
                    self._typed.put(line.decode(errors="replace").strip().lower())
        finally:
            self._typed.put(None)
