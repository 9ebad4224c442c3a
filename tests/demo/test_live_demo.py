"""`freespeed demo --live`."""

import signal
import threading

from freespeed.demo import live
from freespeed.evaluation.task import EMBEDDED_PROFILE
from freespeed_client import DriverClient, OperatorClient
from tests.demo.processes import Running, live_demo
from tests.support import error_of, eventually, in_background, run, scrape

TOKEN = "a-token-for-the-demo-test"


def test_it_hosts_a_sidecar_and_leaves_the_one_in_the_environment_alone(stack, tmp_path, sidecar):
    other = sidecar("libero-wide")
    demo = live_demo(stack, tmp_path, env={"FREESPEED_ADDRESS": other.address})
    assert run("rate", 4, "--address", demo.address).returncode == 0
    demo.says(r"stacked after .* 4×")
    metrics = scrape(demo.says(r"http://(\S+)/metrics"))
    assert metrics["freespeed_commanded_rate"] == 4
    replies = "freespeed_policy_latency_seconds"
    assert metrics[f"{replies}_sum"] >= 0.1 * metrics[f"{replies}_count"] > 0
    demo.process.send_signal(signal.SIGINT)
    assert demo.process.wait(30) == 0
    assert "Traceback" not in demo.output
    assert other.hub.engine.sequence == 0


def test_it_joins_with_a_token_and_outlives_a_restart(stack, tmp_path, serve):
    options, env = ("--profile", "libero-wide", "--rate", 3), {"FREESPEED_TOKEN": TOKEN}
    first = serve(*options, env=env)
    demo = stack.enter_context(
        Running(tmp_path, "demo", "--live", "--address", first.address, env=env)
    )
    with OperatorClient(first.address, token=TOKEN) as operator:
        eventually(lambda: operator.status().state == "moving")
    first.process.kill()
    first.process.wait()
    second = serve(*options[:-1], 2, listen=first.address, env=env)
    demo.says(r"stacked after .* 2×")
    second.process.kill()
    demo.process.terminate()
    assert demo.process.wait(30) == 0


def test_a_pause_does_not_use_up_an_episode(sidecar, monkeypatch):
    monkeypatch.setattr(live, "MAX_STEPS", 5)
    running, stop, news = sidecar(EMBEDDED_PROFILE, rate=0), threading.Event(), []
    thread = in_background(news.extend, live.play(running.address, 0, stop))
    try:
        eventually(lambda: running.hub.engine.sequence > 15)
        assert len(news) == 1
        running.hub.reset({})
        eventually(lambda: len(news) > 1)
        running.hub.resume({})
        eventually(lambda: len(news) > 2)
    finally:
        stop.set()
        thread.join()
    assert news[1].startswith("seed 0: cut short")
    assert news[2].startswith("seed 1: failed after")


def test_it_refuses_another_kind_of_robot(sidecar):
    running = sidecar("ur5")
    assert "profile ur5" in error_of(run("demo", "--live", "--address", running.address))


def test_its_policy_never_reaches_a_robot_that_is_connected(sidecar):
    running = sidecar("libero-wide")
    with DriverClient(running.address, clock="driver") as robot:
        robot.step()
        assert "another driver" in error_of(run("demo", "--live", "--address", running.address))
        assert (running.hub.engine.totals.chunks, robot.status().episode) == (0, 1)
