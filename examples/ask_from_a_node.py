"""Asking a running stack from your own node: python examples/ask_from_a_node.py QUESTION"""

import sys

import rclpy
from rclpy.action import ActionClient
from rclpy.node import Node

from eqa_interfaces.action import Ask


def wait_for(node, future):
    rclpy.spin_until_future_complete(node, future)
    return future.result()


rclpy.init()
node = Node("asker")
client = ActionClient(node, Ask, "eqa/ask")
if not client.wait_for_server(timeout_sec=30):
    sys.exit("No navigator is running.")
goal = wait_for(node, client.send_goal_async(Ask.Goal(question=sys.argv[1])))
if not goal.accepted:
    sys.exit("The navigator is busy.")
result = wait_for(node, goal.get_result_async()).result
print(f"{result.outcome}: {result.answer} ({result.confidence:.0%}) {result.message}".strip())
client.destroy()
rclpy.shutdown()
