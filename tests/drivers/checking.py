"""Runs the check on drivers. They mostly sleep, so a test tries several side by side."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

from freespeed.driver_check.stand_in import StandIn
from freespeed.driver_check.verdicts import Verdict, check
from freespeed.service.config import ANY_PORT
from freespeed_client import DriverClient
from tests.support import FREESPEED, in_background


def findings(profile, drive, only=(), timeout=30):
    """By rule. `drive(address, stop)` is the driver."""
    stand_in, stop = StandIn(profile, None, timeout), threading.Event()
    with stand_in.serving(ANY_PORT) as address:
        driver = in_background(drive, str(address), stop)
        try:
            found = {finding.rule: finding for finding in check(stand_in, only)}
        finally:
            stop.set()
    driver.join(30)
    return found


def side_by_side(*cases):
    """The findings for each tuple of arguments."""
    pool = ThreadPoolExecutor(len(cases))
    running = [pool.submit(findings, *case) for case in cases]
    pool.shutdown(wait=False)
    return [each.result() for each in running]


def not_kept(found):
    """The verdicts of the other rules. What they rest on is printed for a failing test."""
    print(*found.values(), sep="\n")
    return {rule: x.verdict.value for rule, x in found.items() if x.verdict is not Verdict.KEPT}


def client(robot, measures=True, **options):
    """`DriverClient`, in the loop of docs/clients.md."""

    def drive(address, stop):
        state = robot.state if measures else None
        with DriverClient(address, state=state, timeout=30, **options) as driver:
            driver.reset()
            assert driver.status().width == driver.width
            while not stop.is_set():
                if (action := driver.step().action) is not None:
                    robot.send(action)
                if options.get("clock") == "driver":
                    time.sleep(1 / driver.hz)

    return drive


def waiting_check(stack, *options, answer=""):
    """A `freespeed check-driver` process, and the address at which it waits."""
    process = subprocess.Popen(
        [*FREESPEED, "check-driver", *options], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    process.stdin.write(answer)
    process.stdin.flush()
    return process, next(line for line in process.stderr if "waiting for" in line).split()[-1]
