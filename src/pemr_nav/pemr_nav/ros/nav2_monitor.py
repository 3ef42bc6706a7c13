"""Tracks and cancels Nav2's goals through the topics and services that every action has.

A goal of the navigator is recognised by its id, so any process can cancel it, without nav2_msgs.
"""

import secrets
from functools import partial

from action_msgs.msg import GoalInfo, GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.node import Node
from rclpy.qos import qos_profile_action_status_default
from rclpy.task import Future
from unique_identifier_msgs.msg import UUID

NAVIGATE_ACTION = "navigate_to_pose"
SPIN_ACTION = "spin"
# Nav2's own recoveries call spin, so only these show that another client is driving.
NAVIGATION_ACTIONS = (NAVIGATE_ACTION, "navigate_through_poses")
GOAL_ID_PREFIX = b"pemr"
GOAL_ID_BYTES = 16
ACTIVE_STATUSES = (GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING)
HEARTBEAT_TIMEOUT_SECONDS = 1.0  # after which nav2_watchdog cancels the navigator's goals


class Nav2GoalMonitor:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._active_ids: dict[str, list[bytes]] = {}
        self._cancel_requests: dict[str, Future] = {}
        self._cancel_clients = {
            action: node.create_client(CancelGoal, f"{action}/_action/cancel_goal")
            for action in (NAVIGATE_ACTION, SPIN_ACTION)
        }
        for action in (*NAVIGATION_ACTIONS, SPIN_ACTION):
            node.create_subscription(
                GoalStatusArray,
                f"{action}/_action/status",
                partial(self._on_status, action),
                qos_profile_action_status_default,
            )

    def list_own_goals(self) -> list[tuple[str, bytes]]:
        """Return the action and id of each active goal that a navigator sent."""
        return [
            (action, goal_id)
            for action in self._cancel_clients
            for goal_id in self._list_active_ids(action)
            if goal_id.startswith(GOAL_ID_PREFIX)
        ]

    def has_foreign_goal(self) -> bool:
        """Return whether Nav2 is navigating for another client."""
        return any(
            not goal_id.startswith(GOAL_ID_PREFIX)
            for action in NAVIGATION_ACTIONS
            for goal_id in self._list_active_ids(action)
        )

    def cancel_goal(self, action: str, goal_id: bytes) -> None:
        """Request the cancellation of one goal. Nav2 ignores an id that it does not know."""
        client = self._cancel_clients[action]
        if previous := self._cancel_requests.get(action):
            client.remove_pending_request(previous)
        request = CancelGoal.Request(goal_info=GoalInfo(goal_id=to_uuid_message(goal_id)))
        self._cancel_requests[action] = client.call_async(request)

    def _list_active_ids(self, action: str) -> list[bytes]:
        if self._active_ids.get(action):
            topic = self._node.resolve_topic_name(f"{action}/_action/status")
            if not self._node.count_publishers(topic):  # the server ended during a goal
                del self._active_ids[action]
        return self._active_ids.get(action, [])

    def _on_status(self, action: str, message: GoalStatusArray) -> None:
        self._active_ids[action] = [
            bytes(entry.goal_info.goal_id.uuid)
            for entry in message.status_list
            if entry.status in ACTIVE_STATUSES
        ]


def generate_goal_id() -> bytes:
    """Return a new id that marks a goal as the navigator's."""
    return GOAL_ID_PREFIX + secrets.token_bytes(GOAL_ID_BYTES - len(GOAL_ID_PREFIX))


def to_uuid_message(goal_id: bytes) -> UUID:
    return UUID(uuid=list(goal_id))
