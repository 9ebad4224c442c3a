"""A plugin for LeRobot's commands in these tests: robots that keep a log, and a policy."""

import json
import os


def note(entry):
    with open(os.environ["PROPS_LOG"], "a") as log:
        print(json.dumps(entry), file=log)
