"""A policy that answers a sidecar at once with a straight line, and may scrape its metrics."""

import sys
import threading
import time
import urllib.request

import numpy as np

from benchmarks.overhead.processes import announce
from freespeed_client import PolicyClient

_LINE = np.tile([0.2, 0.1, 0.0, 0.0, 0.0, 0.05, 1.0], (50, 1))


if __name__ == "__main__":
    address, *metrics = sys.argv[1:]
    threading.Thread(target=PolicyClient(address).serve, args=(lambda _: _LINE,)).start()
    announce(0)
    while metrics:
        with urllib.request.urlopen(f"http://{metrics[0]}/metrics") as response:
            response.read()
        time.sleep(1)
