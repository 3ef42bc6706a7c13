"""MAC (Hudson and Manning, 2018), with every cell of every frame as its knowledge base."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_lab.video.baselines.config import GEOMETRY_CHANNELS, VideoBatch, VideoConfig
from eqa_lab.video.baselines.question_encoder import QuestionEncoding


class Mac(nn.Module):
    """With object features, skip connections carry word and label vectors from input to output.

    A word then attends to the objects that it names from the first training step.
    """

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        width = self.output_size = config.mac_width
        self._has_objects, self._vector_size = config.features == "objects", config.embedding_size
        self.stem = nn.Sequential(
            nn.Linear(config.input_channels, width), nn.ELU(), nn.Linear(width, width)
        )
        self.word_projection = nn.Linear(config.hidden_size, width)
        self.steps = nn.ModuleList(
            nn.Linear(config.hidden_size, width) for _ in range(config.mac_steps)
        )
        self.control = nn.Linear(2 * width, width)
        self.word_score = nn.Linear(width, 1)
        self.from_memory, self.from_knowledge = nn.Linear(width, width), nn.Linear(width, width)
        self.interaction_projection = nn.Linear(width, width, bias=False)
        self.knowledge_projection = nn.Linear(width, width)
        self.knowledge_score = nn.Linear(width, 1, bias=False)
        self.write = nn.Linear((3 if self._has_objects else 2) * width, width)
        self.initial_state = nn.Parameter(torch.zeros(2, width))

    def forward(self, question: QuestionEncoding, videos: VideoBatch) -> Tensor:
        """Return the final memory state, (videos, questions, output_size)."""
        cells, padding = self._list_cells(videos)
        knowledge = self.stem(cells)  # (videos, cells, width)
        words = self.word_projection(question.token_features)
        if self._has_objects:
            knowledge = knowledge + self._pad_vectors(cells[..., : self._vector_size])
            words = words + self._pad_vectors(question.word_vectors)
        keys, projected_knowledge = (
            self.from_knowledge(knowledge),
            self.knowledge_projection(knowledge),
        )
        projected_question = question._replace(token_features=words)
        control, memory = (
            state.expand(*question.sentence_features.shape[:2], -1) for state in self.initial_state
        )
        for step in self.steps:
            control_query = self.control(torch.cat([control, step(question.sentence_features)], -1))
            control = projected_question.apply_attention(
                self.word_score(control_query[:, :, None] * projected_question.token_features)[
                    ..., 0
                ]
            )
            # The paper's two linear maps commute with the sum over features, which avoids
            # a (questions, cells, features) tensor.
            query = control * self.knowledge_score.weight[0]
            scores = (
                query @ self.interaction_projection.weight * self.from_memory(memory)
            ) @ keys.mT
            scores = scores + query @ projected_knowledge.mT
            if self._has_objects:
                scores = scores + (control * self.output_size**-0.5) @ knowledge.mT
            retrieved = scores.masked_fill(padding, -torch.inf).softmax(-1) @ knowledge
            # The product shows whether the retrieved object is the one that was asked for.
            agreement = [retrieved * control] if self._has_objects else []
            memory = self.write(torch.cat([retrieved, memory, *agreement], -1))
            if self._has_objects:
                memory = memory + retrieved
        return memory

    def _list_cells(self, videos: VideoBatch) -> tuple[Tensor, Tensor]:
        """Return (videos, cells, channels) features, and their (videos, 1, cells) padding mask.

        Object features keep their occupied cells, and an empty one for "no such object".
        """
        cells = videos.frames.flatten(3).mT
        mask = videos.frame_mask.repeat_interleave(cells.shape[2], 1)
        cells = cells.flatten(1, 2)
        if self._has_objects:
            mask = functional.pad(mask & (cells[..., -GEOMETRY_CHANNELS] > 0), (1, 0), value=True)
            indices = mask.argsort(dim=1, descending=True, stable=True)[:, : int(mask.sum(1).max())]
            rows = indices + mask.shape[1] * torch.arange(len(mask), device=mask.device)[:, None]
            cells = functional.embedding(rows, functional.pad(cells, (0, 0, 1, 0)).flatten(0, 1))
            mask = mask.gather(1, indices)
        return cells, ~mask[:, None]

    def _pad_vectors(self, vectors: Tensor) -> Tensor:
        return functional.pad(vectors, (0, self.output_size - vectors.shape[-1]))
