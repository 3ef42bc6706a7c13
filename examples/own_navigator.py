"""A navigator of your own, scored by the project's protocol: python examples/own_navigator.py"""

from eqa_core.motion import Action
from eqa_core.results import Decision, Navigator
from eqa_lab.evaluation.metrics import score_episode
from eqa_lab.rollout import run_episode
from eqa_qa_node.answerer import load_answerer
from eqa_sim_bridge.episodes import prepare_episode


class Wanderer(Navigator):
    """Drives on while the way ahead is clear, and otherwise turns left."""

    def reset(self, question, camera_height=1.0):
        self.steps = 0

    def decide(self, view, collided):
        self.steps += 1
        rows, columns = view.depth.shape
        ahead = view.depth[rows // 2 :, columns // 3 : -columns // 3].min()
        if self.steps == 40:
            return Decision(Action.STOP)
        return Decision(Action.LEFT if collided or ahead < 0.7 else Action.FORWARD)


if __name__ == "__main__":
    episode = prepare_episode("1000000", "where is the fridge?", start="30")
    rollout = run_episode(episode, Wanderer(), load_answerer(), limit=100)
    score = score_episode(episode, rollout, seconds=1)
    print(f"{rollout.answer.text}, after {score.steps} actions and {score.d_delta:.2f} m gained")
