"""`freespeed profiles --learned`."""

import json
import os
from pathlib import Path

from freespeed.cli.connection import Connection
from freespeed.motion.profile_files import validate_profile
from freespeed_client import OperatorClient


def learned_profile(connection: Connection, key: str | None) -> str:
    """The running sidecar's profile as TOML, under a comment that says what it has learnt.

    The command's own `--key` hides the connection's, so here it is the certificate's `key`.
    """
    from freespeed.calibration.output import profile_text

    if key := key or os.environ.get("FREESPEED_KEY"):
        connection = connection._replace(key=Path(key))
    with OperatorClient(connection.address, **connection.credentials()) as operator:
        now = operator.status()
    learnt = ", ".join(f"{x.name} of {json.dumps(x.group)}" for x in now.figures if x.learnt)
    comment = (
        f"Learnt from the measured state: {learnt}. This profile states them."
        if learnt
        else "Nothing has been learnt yet. That needs a robot that moves and reports its state."
    )
    return profile_text(validate_profile(now.learnt_profile_fields, now.profile), comment)
