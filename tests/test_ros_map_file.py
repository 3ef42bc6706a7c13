"""The navigator node maps while another node drives, and keeps the map in `map_file`."""

from ros_support import HOUSE, open_private_graph

# isort: split
from std_srvs.srv import Trigger

from eqa_core.motion import Action
from eqa_core.stored_map import read_map
from eqa_interfaces.msg import MotionCommand
from eqa_sim_bridge.ros.node import SimNode
from pemr_nav.ros.node import NavigatorNode


def test_teleoperated_robot_saves_its_map_on_request_and_on_exit(tmp_path):
    path = tmp_path / "home.map"
    with open_private_graph() as graph:
        simulator = graph.add_node(SimNode, house=HOUSE, profile="sim").simulator
        node = graph.add_node(NavigatorNode, map_file=str(path), profile="sim")
        builder = node.navigator.map_builder
        commands = graph.create_publisher(MotionCommand, "eqa/command")

        def turn_left(indices):
            graph.wait_until(lambda: node.map_keeper._mapper._pose)  # the pose before the motion
            graph.wait_until(commands.get_subscription_count)
            for index in indices:
                yaw = simulator.pose.yaw
                commands.publish(MotionCommand(id=str(index), action=int(Action.LEFT)))
                graph.wait_until(lambda yaw=yaw: simulator.pose.yaw != yaw)
                graph.wait_until(lambda: abs(builder.odometry.yaw - simulator.pose.yaw) < 1e-3)

        graph.wait_until(lambda: node.map_keeper._has_repeated_stamp)  # the simulator is idle
        response = graph.call_service(Trigger, "eqa/save_map")
        assert (response.success, "empty" in response.message) == (False, True)
        turn_left(range(7))
        assert graph.call_service(Trigger, "eqa/save_map").success
        keyframe_count = len(read_map(path).route)
        assert keyframe_count >= 3
        assert str(path) in graph.call_service(Trigger, "eqa/reset").message
        assert not path.exists()
        commands.publish(MotionCommand(id="still", action=int(Action.STOP)))
        turn_left(range(7, 9))
    assert 0 < len(read_map(path).route) < keyframe_count
