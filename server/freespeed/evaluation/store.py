"""Finished episodes, one JSON object a line. Lines are only ever added."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import msgspec

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.learning import WARM_UP_SEEDS
from freespeed.evaluation.task import Task

_OPENING = b'{"key": "'


class _Line(msgspec.Struct):
    key: str
    seed: int
    episode: EpisodeResult


class Store:
    """Episodes by their cell's key and their seed. Without a path, they stay in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.episodes: dict[tuple[str, int], EpisodeResult] = {}
        if path is None:
            return
        try:
            with path.open("a+b") as file:
                file.seek(0)
                if not _OPENING.startswith(file.readline(len(_OPENING)).removesuffix(b"\n")):
                    raise FreeSpeedError(f"{path} is not a results file: name another in --results")
                file.seek(0)
                text = b"\n"
                for text in file:
                    # A line that an interruption tore is one episode to run again.
                    with suppress(ValueError, msgspec.ValidationError):
                        line = msgspec.convert(json.loads(text), _Line)
                        self.episodes[line.key, line.seed] = line.episode
                if not text.endswith(b"\n"):
                    file.write(b"\n")
        except OSError as error:
            raise self._failure(error) from None

    def add(self, key: str, seed: int, task: Task, cell: Cell, episode: EpisodeResult) -> None:
        """Keep an episode, with the names by which a reader can tell what it was."""
        self.episodes[key, seed] = episode
        if self.path is None:
            return
        line = {
            "key": key,
            "env": task.env,
            "policy": task.policy,
            "rule": cell.rule,
            **({"candidate": cell.candidate} if cell.candidate else {}),
            "rate": cell.rate,
            "latency": cell.latency,
            "seed": seed,
            **({"warm_up": True} if seed in WARM_UP_SEEDS else {}),
            "episode": {name: v for name, v in asdict(episode).items() if v != ()},
        }
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(line, default=msgspec.structs.asdict).encode() + b"\n")
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> FreeSpeedError:
        return FreeSpeedError(f"cannot keep results in {self.path}: {error.strerror}")
