"""The operator's side of the node: the rate topic, and the services.

Calls to the sidecar may take a second, so none is made on the executor's thread.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from freespeed.ros2.latest import Latest
from freespeed_client import ClientError, OperatorClient, ResetAnswer


def open_controls(
    node: Node, operator: OperatorClient, cause: Callable[[], str], stack: ExitStack
) -> None:
    """They end with `stack`. `cause` waits for the robot to move, and says why it does not."""

    def complain(why: str) -> None:
        node.get_logger().error(f"the rate was not set: {why}")

    # A pause has its own line, so that no later rate replaces it.
    rates, pauses = (
        stack.enter_context(closing(Latest(operator.set_rate, complain))) for _ in range(2)
    )
    node.create_subscription(
        Float64, "~/rate", lambda message: (rates if message.data else pauses).put(message.data), 10
    )

    # Calls keep their order, but a pause does not wait while a resume looks for motion.
    in_order, answering, group = (
        ThreadPoolExecutor(1),
        ThreadPoolExecutor(),
        ReentrantCallbackGroup(),
    )
    for pool in (in_order, answering):
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)

    def offer(name: str, call: Callable[[], Any], words: Callable[[Any], str]) -> None:
        def work(result: Callable[[], Any], response: Any, done: Any) -> None:
            try:
                response.message, response.success = words(result()), True
            except ClientError as error:
                response.message = str(error)
            done.set_result(response)
            node.executor.wake()

        async def answer(request: Any, response: Any) -> Any:
            done = Future(executor=node.executor)
            answering.submit(work, in_order.submit(call).result, response, done)
            return await done

        node.create_service(Trigger, f"~/{name}", answer, callback_group=group)

    def resumed(rate: float) -> str:
        why = cause()
        return f"rate {rate:g}x" + (why and f", but nothing moves yet: {why}")

    offer("pause", operator.pause, lambda _: "paused")
    offer("resume", operator.resume, resumed)
    offer("reset", operator.reset, "episode {}".format)
    for outcome in ("success", "failure", "discard"):
        offer(outcome, partial(operator.reset, outcome), _ended)


def _ended(answer: ResetAnswer) -> str:
    if not answer.logged:
        return f"episode {answer:d}; nothing has moved since the last reset, so nothing is logged"
    lost = answer.storage_problem and f", but a restart may lose it: {answer.storage_problem}"
    return f"episode {answer:d}; the last is logged as {answer.logged.outcome}{lost}"
