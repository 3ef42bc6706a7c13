"""The question encoder (the paper's NLRE-Q): an LSTM over the words of the parsed question."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eqa_core.question import Question
from eqa_perception.question_tokens import VOCABULARY, tokenize_question

BAG_OF_WORDS_WEIGHT = 0.25


def tokenize_questions(questions: Sequence[Question]) -> Tensor:
    """Return (B, MAX_QUESTION_TOKENS) token ids."""
    return torch.tensor([tokenize_question(question) for question in questions])


class QuestionEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(VOCABULARY) + 1, width, padding_idx=0)
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the (B, width) embeddings of (B, MAX_QUESTION_TOKENS) `tokens`."""
        words = self.embedding(tokens)
        # The bag-of-words skip connection speeds up learning of the target's name.
        return self.lstm(words)[0][:, -1] + words.sum(1) * BAG_OF_WORDS_WEIGHT
