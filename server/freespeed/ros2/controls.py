"""The operator's side of the node: the rate topic, and the services.

Calls to the sidecar may take a second, so none is made on the executor's thread.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from freespeed.ros2.latest import Latest
from freespeed_client import ClientError, OperatorClient


def open_controls(node: Node, operator: OperatorClient, stack: ExitStack) -> None:
    """They end with `stack`."""

    def complain(why: str) -> None:
        node.get_logger().error(f"the rate was not set: {why}")

    # A pause has its own line, so that no later rate replaces it.
    rates, pauses = (
        stack.enter_context(closing(Latest(operator.set_rate, complain))) for _ in range(2)
    )
    node.create_subscription(
        Float64, "~/rate", lambda message: (rates if message.data else pauses).put(message.data), 10
    )

    def pause() -> str:
        operator.pause()
        return "paused"

    calls = {
        "pause": pause,
        "resume": lambda: f"rate {operator.resume():g}x",
        "reset": lambda: f"episode {operator.reset()}",
    }
    in_order, group = ThreadPoolExecutor(1), ReentrantCallbackGroup()
    stack.callback(in_order.shutdown, wait=False, cancel_futures=True)
    for name, call in calls.items():
        answer = _service(node, in_order, call)
        node.create_service(Trigger, f"~/{name}", answer, callback_group=group)


def _service(node: Node, pool: ThreadPoolExecutor, call: Callable[[], str]) -> Any:
    def work(response: Any, done: Any) -> None:
        try:
            response.message, response.success = call(), True
        except ClientError as error:
            response.message = str(error)
        done.set_result(response)
        node.executor.wake()

    async def answer(request: Any, response: Any) -> Any:
        done = Future(executor=node.executor)
        pool.submit(work, response, done)
        return await done

    return answer
