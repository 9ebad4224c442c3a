"""The programs around the sidecar: `python actors.py ROLE ADDRESS PROFILE TRACE`.

The robot follows its commands exactly, and writes each to TRACE, where it also finds its pose after
a restart. The gripper is always closed, and its small digits say when the chunk was observed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from freespeed_client import BusyError, ClientError, DriverClient, OperatorClient, PolicyClient

STEP = 0.01
CRAWL = 0.1
DRIVER_HZ = {"libero": 20, "ur5": 60}
CLOSED, GRIPPER_A_SECOND = 0.7, 1e-9


def read_trace(trace):
    return [json.loads(line) for line in trace.read_text().split("\n")[:-1]]


def driver(address, profile, trace):
    pose = np.zeros(7)
    pose[0] = sum(entry["pose"] for entry in read_trace(trace)[-1:])
    while True:
        try:
            client = DriverClient(address, hz=DRIVER_HZ[profile], timeout=30)
            break
        except BusyError:
            time.sleep(0.1)
    with client, trace.open("a", buffering=1) as out:
        first = True
        while True:
            asked = time.monotonic()
            command = client.step(pose, {"x": pose[0], "time": asked})
            action = None if command.action is None else command.action.tolist()
            if action:
                pose[0] = action[0] + (0 if client.needs_state else pose[0])
            more = {"pose": pose[0], "asked": asked, "got": time.monotonic(), "first": first}
            out.write(json.dumps({**command._asdict(), "action": action, **more}) + "\n")
            first = False


def policy(address, profile, _):
    def plan(observation):
        rows = np.zeros((40, 7))
        rows[:, 0] = STEP if profile == "libero" else observation["x"] + STEP * np.arange(1, 41)
        rows[:, 6] = CLOSED + GRIPPER_A_SECOND * observation["time"]
        return rows

    with PolicyClient(address) as client:
        while profile == "libero":
            client.submit(plan({"time": time.monotonic()}), wait=True)
        while True:
            try:
                return client.serve(plan)
            except BusyError:
                time.sleep(0.1)


def operator(address, _, trace):
    with OperatorClient(address) as client:
        while True:
            try:
                for status in client.watch(0.05):
                    trace.with_suffix(".watched").write_text(str(status.commanded_rate))
            except ClientError:
                time.sleep(0.1)


def scanner(address, *_):
    with OperatorClient(address) as client:
        while True:
            client.limit("scanner", CRAWL, lease=1)
            time.sleep(0.1)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], sys.argv[3], Path(sys.argv[4]))
