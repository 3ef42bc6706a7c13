"""Nav2's two action servers over rclpy, driving the `sim` node through cmd_vel.

As in Nav2, a new goal pre-empts the running one, which is aborted with an empty result.
"""

from geometry_msgs.msg import Twist, Vector3
from nav2_msgs.action import NavigateToPose, Spin
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.node import Node
from rclpy.task import Future

from eqa_core.sensor_messages import from_pose_message
from eqa_lab.nav2_model import CONTROL_PERIOD_SECONDS, Nav2Model
from pemr_nav.nav2.goals import GoalState, NavigateGoal, SpinGoal

NO_VALID_PATH = 208


class MockNav2(Node):
    """`behavior` is drive, reject, abort, or stall: accept goals and never move."""

    def __init__(self, sim, **options):
        super().__init__("nav2", **options)
        self.model = Nav2Model(sim.episode.world.floor_grid, sim.drive)
        self.behavior, self.goals, self.active = "drive", [], None
        self.acceptance = None  # a Future that delays the response to a goal
        self.request_count, self.has_driven_two_goals = 0, False
        self.velocity = self.create_publisher(Twist, "cmd_vel", 10)
        self.servers = [
            ActionServer(
                self,
                action_type,
                name,
                self.execute_goal,
                goal_callback=self.check_goal,
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )
            for name, action_type in (("navigate_to_pose", NavigateToPose), ("spin", Spin))
        ]
        self.create_timer(CONTROL_PERIOD_SECONDS, self.run_control_cycle)

    def destroy_node(self):
        for server in self.servers:
            server.destroy()
        super().destroy_node()

    async def check_goal(self, _):
        self.request_count += 1
        if self.acceptance:
            await self.acceptance
        return GoalResponse.REJECT if self.behavior == "reject" else GoalResponse.ACCEPT

    async def execute_goal(self, handle):
        action_type = Spin if isinstance(handle.request, Spin.Goal) else NavigateToPose
        if self.active:
            self.has_driven_two_goals |= type(self.active.request) is not type(handle.request)
            self.finish_goal(self.active.abort)
        self.goals.append(handle)
        self.active, self.result_type = handle, action_type.Result
        self.finished = Future(executor=self.executor)
        if action_type is Spin:
            self.model.send_goal(SpinGoal(handle.request.target_yaw))
        else:
            self.model.send_goal(NavigateGoal(from_pose_message(handle.request.pose.pose)))
        return await self.finished

    def run_control_cycle(self):
        if not self.active:
            return
        if self.active.is_cancel_requested:
            self.finish_goal(self.active.canceled)
        elif self.behavior == "abort":
            self.finish_goal(self.active.abort, error_code=NO_VALID_PATH, error_msg="No path.")
        elif self.behavior == "drive":
            self.publish_velocity(*self.model.compute_velocity())
            if (state := self.model.get_goal_state()) is not GoalState.ACTIVE:
                is_success = state is GoalState.SUCCEEDED
                self.finish_goal(self.active.succeed if is_success else self.active.abort)

    def finish_goal(self, set_status, **fields):
        self.publish_velocity(0.0, 0.0)
        set_status()
        self.finished.set_result(self.result_type(**fields))
        self.active = None

    def publish_velocity(self, linear, angular):
        twist = Twist(linear=Vector3(x=float(linear)), angular=Vector3(z=float(angular)))
        self.velocity.publish(twist)
