"""The navigator while a language server is slow."""

import pytest

from image_models import serve_responses, stall
from ros_support import open_private_graph

# isort: split
from std_srvs.srv import Trigger

from pemr_nav.ros.node import NavigatorNode

UNREADABLE_QUESTION = "is it too hot to touch?"


@pytest.mark.parametrize(("timeout", "outcome"), [(600.0, "cancelled"), (0.2, "fault")])
def test_question_ends_on_stop_or_timeout_while_the_server_stalls(timeout, outcome):
    with open_private_graph() as graph, serve_responses(stall) as server:
        graph.add_node(
            NavigatorNode,
            navigator="still",
            profile="pretrained",
            language_model=server.url,
            language_model_timeout=timeout,
        )
        goal = graph.send_goal(UNREADABLE_QUESTION)
        if outcome == "cancelled":
            graph.wait_until(lambda: server.requests)
            assert graph.call_service(Trigger, "eqa/stop").message == "Stopped."
        result = graph.wait_for_result(goal)
    assert (result.outcome, list(result.actions)) == (outcome, [])
    assert ("timed out" in result.message) == (outcome == "fault")
