"""Every `--navigator` name, including the controls that exist only in evaluation."""

from pathlib import Path
from typing import NamedTuple

from eqa_core import EqaError
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.results import Answerer, Navigator, adapt_navigator
from eqa_lab.scripted_navigator import MappedControl, ScriptedNavigator
from eqa_perception.backends import load_map_perception
from eqa_perception.devices import resolve_device
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_qa_node.answerer import load_answerer
from eqa_qa_node.frame_answerer import BlindAnswerer
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from pemr_nav.navigator_import import import_navigator_class, is_import_name
from pemr_nav.navigators import LISTED_NAVIGATORS, NAVIGATORS, load_navigator
from pemr_nav.policy_navigator import PolicyNavigator


class AgentOptions(NamedTuple):
    follows_expert: bool = False  # replay each episode's expert actions
    is_blind: bool = False  # answer from the answer prior alone


SCRIPTED_CONTROLS = {
    "blind": AgentOptions(is_blind=True),
    "expert": AgentOptions(follows_expert=True),
}
CONTROLS = ("blind", "still", "forward", "random", "expert")


def get_agent_navigator_class(name: str) -> type[Navigator]:
    """Return the navigator class of any `--navigator` value, without loading weights."""
    if name in SCRIPTED_CONTROLS:
        return ScriptedNavigator
    if is_import_name(name):
        return import_navigator_class(name)
    if name not in NAVIGATORS:
        choices = ", ".join(dict.fromkeys([*LISTED_NAVIGATORS, *CONTROLS]))
        raise EqaError(f"Unknown navigator {name!r}. Choose from: {choices}; or MODULE:CLASS.")
    return NAVIGATORS[name]


class Agent:
    """A navigator and its answerer.

    A control answers from the same kind of evidence as the row beside it: the scene graph of its
    own route if `row_uses_map`, or else its last frames. With no row (None), only the expert has
    a scene graph. With `last_frames`, no control has one.
    """

    def __init__(
        self,
        name: str,
        weights: Path | None,
        device: str,
        seed: int,
        profile: Profile = SIM_PROFILE,
        last_frames: bool = False,
        row_uses_map: bool | None = None,
    ) -> None:
        self.name = name
        self._options = SCRIPTED_CONTROLS.get(name, AgentOptions())
        self.navigator: Navigator = ScriptedNavigator(())
        if name not in SCRIPTED_CONTROLS:
            self.navigator = adapt_navigator(load_navigator(name, weights, device, seed, profile))
        self.builds_map = self.navigator.builds_map
        needs_graph = self._options.follows_expert if row_uses_map is None else row_uses_map
        self._control_map_builder = None
        if needs_graph and name in CONTROLS and not (last_frames or self._options.is_blind):
            perception_model = load_map_perception(profile, weights, resolve_device(device))
            self._control_map_builder = MapBuilder(perception_model, weights)
        self.answers_from_map = self.builds_map or self._control_map_builder is not None
        self.policy = self.navigator.policy if isinstance(self.navigator, PolicyNavigator) else None
        self.answerer: Answerer = (
            BlindAnswerer(weights)
            if self._options.is_blind
            else load_answerer(weights, device, profile)
        )

    def get_navigator(self, episode: Episode | ExplorationEpisode) -> Navigator:
        """Return the navigator to run in `episode`. Only the expert reads the episode."""
        navigator = self.navigator
        if is_expert := self._options.follows_expert and isinstance(episode, Episode):
            navigator = ScriptedNavigator(episode.expert_actions)
        if self._control_map_builder:
            return MappedControl(navigator, self._control_map_builder, faces_target=is_expert)
        return navigator
