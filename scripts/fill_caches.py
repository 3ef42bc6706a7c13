"""Compile the Numba kernels and export the networks of a default episode.

Usage: fill_caches.py navigator|simulator. The two take about equally long, and run in parallel.
"""

import sys

import numpy as np
from numba.core import event

from eqa_core.motion import Pose
from eqa_core.results import View


class ProgressListener(event.Listener):
    """Prints each of the project's modules when its first kernel is compiled."""

    def __init__(self) -> None:
        self._modules: set[str] = set()

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if not module.startswith("numba") and module not in self._modules:
            self._modules.add(module)
            print(f"Compiling {module}", file=sys.stderr, flush=True)

    def on_end(self, compilation: event.Event) -> None:
        pass


def fill_navigator_caches() -> None:
    from pemr_nav.navigators import load_navigator

    load_navigator(device="cpu")


def fill_simulator_caches() -> None:
    """Start with the map's kernels, which the other process needs after its networks."""
    from eqa_perception.frame_prediction import FramePrediction
    from eqa_perception.mapping.measurement import measure_frame
    from eqa_perception.mapping.semantic_map import SemanticMap
    from eqa_qa_node.answerer import load_answerer
    from eqa_sim_bridge.episodes import prepare_episode

    view = View(np.zeros((2, 2, 3), np.uint8), depth=np.full((2, 2), 2.0))
    prediction = FramePrediction.from_boxes(np.array([0.4, 0.4, 0.6, 0.6]), ["sofa"])
    SemanticMap().integrate_frame(Pose(0.0, 0.0, 0.0), measure_frame(prediction, view))
    episode = prepare_episode(None, None)
    episode.world.renderer.render([episode.start], episode.world.camera)
    episode.goal.get_distance(episode.start)
    load_answerer(device="cpu")


def main() -> None:
    event.register("numba:compile", ProgressListener())
    {"navigator": fill_navigator_caches, "simulator": fill_simulator_caches}[sys.argv[1]]()


if __name__ == "__main__":
    main()
