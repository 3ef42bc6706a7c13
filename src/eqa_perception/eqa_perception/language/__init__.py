"""Language models: one protocol, for local models and for OpenAI-compatible servers."""

from typing import TYPE_CHECKING

from eqa_core.profile import Profile
from eqa_perception.language.protocol import LanguageModel, LanguageModelError, Prompt, Reply

if TYPE_CHECKING:
    import torch

__all__ = ["LanguageModel", "LanguageModelError", "Prompt", "Reply", "load_language_model"]


def load_language_model(profile: Profile, device: "torch.device") -> LanguageModel:
    """Return the model that `profile` names. No request is sent to a server yet."""
    if profile.uses_language_server:
        from eqa_perception.language.server import ServerModel

        return ServerModel(profile)
    from eqa_perception.language.local import load_local_model

    return load_local_model(profile.language_model, device, profile.language_model_timeout)
