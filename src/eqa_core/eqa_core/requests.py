"""What a robot accepts, which is a question or a command, and the goal that it drives to."""

from dataclasses import replace

from eqa_core.errors import EqaError
from eqa_core.profile import Profile
from eqa_core.question import Command, NavigationGoal, Request, SceneQuestion, parse_request


def read_request(profile: Profile, text: str, builds_map: bool = True) -> Request:
    """Return the question or command in `text`, or raise EqaError if the robot cannot take it.

    `builds_map` is that of the navigator.
    """
    request = parse_request(text, anything=profile.pretrained)
    if not isinstance(request, Command | SceneQuestion):
        return profile.read(text, builds_map)
    if not builds_map and request.kind != "stop":
        raise EqaError(f"{text!r} needs a navigator that builds a map, such as pemr-map.")
    if request.subject and request.subject.name and not profile.pretrained:
        if request.kind != "search":
            raise EqaError(
                f"{request.subject.name!r} is not a known class. "
                "A search by name needs profile pretrained."
            )
        return replace(request, subject=None)
    return request


def is_stop_command(text: str) -> bool:
    """Return whether `text` tells the robot to stop."""
    try:
        request = parse_request(text)
    except EqaError:
        return False
    return isinstance(request, Command) and request.kind == "stop"


def get_navigation_goal(request: Request) -> NavigationGoal | Command:
    """Return the navigator's goal. A question about the current view makes it stop at once."""
    if isinstance(request, Command):
        return request
    is_stationary = (request.kind == "description" and not request.room) or (
        request.kind == "search" and not request.subject
    )
    return Command(request.text, "stop") if is_stationary else request.navigation_goal
