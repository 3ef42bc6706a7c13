"""Users' own navigator classes, named as MODULE:CLASS."""

import inspect
import pkgutil
import sys
import types
from dataclasses import replace
from pathlib import Path
from typing import cast

from eqa_core import EqaError
from eqa_core.motion import Action
from eqa_core.results import Decision, Navigator, View

REQUIRED_METHODS = ("reset", "decide")


def is_import_name(name: str) -> bool:
    """Return whether `name` has the form MODULE:CLASS, and so is not a registered name."""
    return ":" in name


def import_navigator_class(name: str) -> type[Navigator]:
    """Return the class `name`. The working directory is searched last, so it shadows no package.

    The result is a subclass that has Navigator's defaults, and validates each decision.
    """
    module_name = name.partition(":")[0]
    if module_name.endswith(".py") or "/" in module_name:
        raise EqaError(
            f"The navigator {name!r} names a file; expected MODULE:CLASS, as in my_agent:Agent "
            "for my_agent.py in the working directory or on PYTHONPATH."
        )
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        navigator_class = pkgutil.resolve_name(name)
    except Exception as error:  # a module can raise anything while it is imported
        raise EqaError(
            f"Cannot import the navigator {name!r}: {type(error).__name__}: {error}. Expected "
            "MODULE:CLASS, with MODULE installed, in the working directory or on PYTHONPATH."
        ) from error
    if not inspect.isclass(navigator_class):
        raise EqaError(f"The navigator {name!r} is not a class; expected MODULE:CLASS.")
    for method in REQUIRED_METHODS:
        if getattr(navigator_class, method, None) in (None, getattr(Navigator, method)):
            raise EqaError(f"The navigator {name!r} does not implement the method `{method}`.")
    try:
        inspect.signature(navigator_class).bind()
    except TypeError as error:
        raise EqaError(
            f"The navigator {name!r} must be constructible without arguments: {error}."
        ) from None
    return _create_checked_subclass(cast(type[Navigator], navigator_class), name)


def _create_checked_subclass(base: type[Navigator], name: str) -> type[Navigator]:
    def decide(self: Navigator, view: View, collided: bool) -> Decision:
        decision = base.decide(self, view, collided)
        if not isinstance(decision, Decision) or decision.action not in tuple(Action):
            raise EqaError(
                f"`decide` of the navigator {name!r} returned {decision!r:.80}; expected a "
                "Decision with an Action, such as Decision(Action.FORWARD)."
            )
        return replace(decision, action=Action(decision.action))

    def fill_namespace(namespace: dict[str, object]) -> None:
        namespace.update(decide=decide, __module__=base.__module__)

    return types.new_class(base.__name__, (base, Navigator), exec_body=fill_namespace)
