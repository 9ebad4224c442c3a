"""Tells the dial how the episodes of `lerobot-eval` end, and adds the dial to its results."""

import math
from typing import Any

import numpy as np

from freespeed.lerobot.dial import Dial
from freespeed.service.logs import log


def follow_evaluation(script: dict[str, Any], config: Any, dial: Dial) -> None:
    """Wrap two functions among the globals of LeRobot's `script`, which runs with `config`."""
    run_batch, run_all = script["rollout"], script["eval_policy_all"]
    said: set[str] = set()

    def batch(env: Any, **options: Any) -> Any:
        status, limit = dial.retimer.status(), env.call("_max_episode_steps")[0]
        advice = too_few_steps(status.allowed_rate or status.resume_rate, limit, config)
        if advice and advice not in said:
            said.add(advice)
            log.warning(advice)
        take_step = env.step

        def step(actions: Any) -> Any:
            result = take_step(actions)
            for robot, ended in zip(dial.robots(env.num_envs), result[2] | result[3], strict=True):
                robot.finished |= bool(ended)
            return result

        env.step = step
        try:
            results = run_batch(env=env, **options)
        finally:
            del env.step
        # As LeRobot counts: a success up to one step after the episode's end.
        success, done = np.asarray(results["success"]), np.asarray(results["done"])
        for robot, own, end in zip(dial.robots(len(done)), success, done.argmax(1), strict=True):
            robot.reset("success" if own[: end + 2].any() else "failure")
        return results

    script["rollout"] = batch
    script["eval_policy_all"] = lambda **named: run_all(**named) | {"freespeed": dial.report()}


def too_few_steps(rate: float, limit: int, config: Any) -> str:
    """Advice if the environment's `limit` of steps is too low for `rate`; else nothing.

    A length that the user gave is trusted if the environment has no usual one to judge it by.
    """
    given, usual = (getattr(x, "episode_length", None) for x in (config.env, type(config.env)))
    usual = usual or (0 if given else limit)
    steps = min(limit, config.eval.max_episode_steps or limit)
    if rate >= 1 or steps * rate >= usual - 1e-6:
        return ""
    flags = ["--env.episode_length"] * hasattr(config.env, "episode_length")
    flags += ["--eval.max_episode_steps"] * bool(config.eval.max_episode_steps)
    return (
        f"at {rate:g}×, the {steps} steps of an episode cover only {steps * rate:.0f} of the "
        f"policy's usual {usual}, so episodes will run out and fail: raise "
        f"{' and '.join(flags) or 'the limit of the environment'} to {math.ceil(usual / rate)}"
    )
