"""`freespeed play`."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli import options
from freespeed.cli.connection import Connection, connecting
from freespeed.cli.options import Recording
from freespeed.data.episodes import Choice, read_recording
from freespeed.engine.offline import chunk_rows
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.space import Array, Space
from freespeed_client import PolicyClient


@connecting
def play(
    connection: Connection,
    source: Recording,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    episode: options.EpisodeNumber = None,
    key: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"{options.KEY_HELP} With --cert and no FREESPEED_KEY: that certificate's key.",
        ),
    ] = None,
    columns: options.Columns = None,
    hz: options.SourceHz = None,
    resample: options.Resample = False,
) -> None:
    """Be the policy: send a recording to the sidecar, a horizon at a time.

    It waits for a driver, and after a pause goes on where the robot stopped.
    """
    if tls_key := os.environ.get("FREESPEED_KEY"):
        connection = connection._replace(key=Path(tls_key))
    elif connection.cert and key:  # A certificate is of no use without its key.
        connection, key = connection._replace(key=Path(key)), None
    with PolicyClient(connection.address, **connection.credentials()) as policy:
        status = policy.status()
        space = Space(validate_profile(status.profile_fields, status.profile))
        rows = read_recording(source, space, Choice(episode, key, columns, hz, resample))
        if not status.driver_connected:
            typer.echo("waiting for a driver, such as `freespeed tail`", err=True)
        while _play_once(policy, space, rows):
            typer.echo(f"played {len(rows)} source steps", err=True)
            if not loop:
                return
            if space.targets:
                policy.reset()
        typer.echo("stopped: the episode was reset", err=True)


def _play_once(policy: PolicyClient, space: Space, rows: Array) -> bool:
    """Play all of `rows`. False if a reset ended the episode first."""
    first = status = policy.status()
    # Only `guarded` can take up increments in the middle of a row.
    exact = first.rule.startswith("guarded") and not space.targets
    done = 0.0
    while done < len(rows) - 1e-6:
        if done and space.has_offsets:
            raise FreeSpeedError("offsets cannot go on after an interruption: play them again")
        start = int(done + 1e-6)
        skip = max(0.0, done - start) if exact else 0.0
        first_row_at = status.source_position - start - skip
        for row in range(start, len(rows), space.profile.horizon):
            receipt = policy.submit(
                chunk_rows(space, rows, row),
                wait=True,
                continues=True,
                skip=skip if row == start else 0.0,
                episode=first.episode,
            )
            if receipt.discarded:
                break
        while (status := policy.status()).queued_chunks:
            time.sleep(0.02)
        if status.episode != first.episode:
            return False
        done = status.source_position - first_row_at
    return True
