"""An episode log of version 1, from a trial on the live demo. Never write it again, nor edit it."""

import json
from pathlib import Path

from tests.support import run

LOG = Path(__file__).parent / "episodes-1.jsonl"


def test_it_opens_whole():
    _, *entries = map(json.loads, LOG.read_text().splitlines())
    corrected = {x["number"]: x for x in entries if x.pop("type") == "episode"}
    result = run("episodes", LOG, "--json")
    report = json.loads(result.stdout)
    assert (report["latest"], result.stderr) == (list(corrected.values()), "")
    assert (report["trial"]["target"], report["left_out"]) == (4, {"rate_changed": 1})
    assert [x["rate"] for x in report["rates"]] == [1, 1.5, 2, 3]
