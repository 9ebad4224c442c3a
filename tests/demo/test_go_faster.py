"""docs/go-faster.md, followed on the live demo."""

import re
import shlex
import subprocess

from freespeed.motion.profile_files import load_profile
from freespeed.outcomes.trial import BASELINE, CONFIRM, PROBE
from freespeed.service.addresses import Address
from freespeed.service.state_file import path_for
from freespeed.service.stored_log import StoredLog
from tests.demo.processes import Running
from tests.deploy.support import free_address
from tests.outcomes.common import add, successes
from tests.support import ROOT


def test_serve_explain_and_trial(serve, stack, tmp_path):
    """In real time a whole trial takes minutes, so this one goes on from an earlier day."""
    page = (ROOT / "docs/go-faster.md").read_text().replace("my-robot.toml", "libero-wide")
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    serving, explain, trial = (shlex.split(line)[1:] for line in script.splitlines())
    address, earlier = free_address(), StoredLog(load_profile("libero-wide"))
    earlier.store_in(path_for(tmp_path, Address.parse(address)).with_suffix(".episodes.jsonl"))
    for rate, count in ((1, BASELINE - 1), (1.5, PROBE), (2, CONFIRM - 1)):
        add(earlier, rate, *successes(count))
    earlier.close()

    serve(*serving[1:], "--state-dir", tmp_path, listen=address)
    env = {"FREESPEED_ADDRESS": address}
    demo = stack.enter_context(Running(tmp_path, "demo", "--live", "--address", address))
    demo.says("stacked after")
    explaining = stack.enter_context(Running(tmp_path, *explain, env=env))
    guide = stack.enter_context(Running(tmp_path, *trial, env=env, stdin=subprocess.PIPE))
    guide.says(r"Raise the rate to 2x\?")
    guide.types("y")
    guide.says(r"#\d+: success, [\d.]+ s at \dx")
    guide.says(rf"Run at 2x: \d+ of {CONFIRM} succeeded")
    assert guide.process.wait(30) == 0
    explaining.says("within reach")
