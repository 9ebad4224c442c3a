"""Measures the sidecar beside its baselines, and prints a Markdown table."""

import argparse
import os
import pkgutil
import platform
import signal
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.overhead.bench import Bench
from benchmarks.overhead.table import HEADER, Row

# Imported when they run, so that a missing peer fails only its own measure.
MEASURES = {
    "step": "calls:step",
    "learning": "calls:step_while_learning",
    "cpp": "cpp_driver:step",
    "lateness": "pacing:lateness",
    "submit": "calls:submit",
    "set-rate": "pacing:set_rate",
    "retime": "calls:retime",
    "retimer": "in_process:retimer",
    "proxy": "peers:proxy",
    "vla-eval": "peers:vla_eval",
    "broker": "peers:broker",
    "ros2": "ros2:command",
    "scaling": "footprint:scaling",
    "start": "footprint:start",
    "rate-command": "footprint:rate_command",
    "cpu": "pacing:cpu",
    "sustained": "pacing:sustained",
    "aio-echo": "calls:aio_echo",
    "aio-pacing": "pacing:aio_pacing",
}
# These need packages of their own, and run only when named.
EXTRA = {"lerobot": "lerobot_plugin:step"}
_PATIENCE_SECONDS = 900


def _machine() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("grpcio", "numpy", "protobuf"))
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the "
        f"start; Python {platform.python_version()}, {packages}."
    )


def _give_up(*_: object) -> None:
    raise TimeoutError(f"no result within {_PATIENCE_SECONDS} s")


def _run(name: str, folder: Path, quick: bool) -> bool:
    began = time.monotonic()
    signal.alarm(_PATIENCE_SECONDS)
    try:
        with ExitStack() as stack:
            measure = pkgutil.resolve_name(f"benchmarks.overhead.{(MEASURES | EXTRA)[name]}")
            for row in measure(Bench(stack, folder, quick)):
                print(row, flush=True)
    except Exception as error:
        traceback.print_exc()
        print(Row(name, f"failed: {type(error).__name__}"), flush=True)
        return False
    finally:
        signal.alarm(0)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return True


def main() -> None:
    """Exit code 1 means that a measure could not be taken."""
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES | EXTRA, default=list(MEASURES))
    parser.add_argument("--quick", action="store_true", help="a smoke run, too short to quote")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    signal.signal(signal.SIGALRM, _give_up)
    print(_machine(), "A smoke run." * options.quick, f"\n\n{HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # Every process starts from cached bytecode, as after an ordinary installation.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(folder, "bytecode")))
        taken = [_run(name, Path(folder), options.quick) for name in options.only]
    sys.exit(not all(taken))


if __name__ == "__main__":
    main()
