"""Language models that run in this process: BLIP for VQA, and transformers' chat models."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eqa_core import EqaError
from eqa_perception.hub import load_from_hub
from eqa_perception.language.protocol import (
    LanguageModel,
    LanguageModelError,
    Prompt,
    Reply,
    validate_reply,
)

BEAM_COUNT = 4
BLIP_SIDE_PIXELS = 288
SMOLVLM_MODEL_TYPES = ("idefics3", "smolvlm")
SMOLVLM_OPTIONS = {"do_image_splitting": False, "size": {"longest_edge": 512}}
# Model outputs that count towards an option.
OPTION_SYNONYMS = {
    "grey": ("gray", "silver", "stainless"),
    "tan": ("beige", "cream"),
    "teal": ("turquoise",),
    "maroon": ("burgundy",),
    "hallway": ("corridor", "hall"),
    "office": ("study",),
}


class BlipModel(LanguageModel):
    """Answers a question about one image, in a word or two."""

    is_remote = False
    max_image_count = 1

    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self._last_image: tuple[np.ndarray, Tensor] | None = None

    @torch.inference_mode()
    def generate_replies(self, prompt: Prompt) -> list[Reply]:
        if not prompt.images:
            raise LanguageModelError("BLIP cannot answer without an image.")
        model, tokenizer = self._model, self._processor.tokenizer
        text = prompt.text.replace("[", " ")  # prevents special tokens in a question
        tokens = tokenizer(text, truncation=True, return_tensors="pt").input_ids.to(model.device)
        features = self._encode_image(prompt.images[0])
        states = model.text_encoder(input_ids=tokens, encoder_hidden_states=features)[0]
        config = model.config.text_config
        start = tokens.new_full((1, 1), config.bos_token_id)
        if prompt.options:
            logits = model.text_decoder(input_ids=start, encoder_hidden_states=states).logits
            return _rank_options(logits[0, -1], prompt.options, tokenizer)
        output = model.text_decoder.generate(
            input_ids=start,
            encoder_hidden_states=states,
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            max_new_tokens=prompt.max_token_count,
            num_beams=BEAM_COUNT,
            num_return_sequences=BEAM_COUNT,
            length_penalty=0.0,  # so that the scores are log probabilities
            output_scores=True,
            return_dict_in_generate=True,
        )
        texts = tokenizer.batch_decode(output.sequences[:, 1:], skip_special_tokens=True)
        replies = map(Reply, texts, output.sequences_scores.exp().tolist())
        return [reply for reply in replies if reply.text]

    def _encode_image(self, rgb: np.ndarray) -> Tensor:
        if self._last_image is None or not np.array_equal(self._last_image[0], rgb):
            size = {"height": BLIP_SIDE_PIXELS, "width": BLIP_SIDE_PIXELS}
            pixels = self._processor.image_processor(
                Image.fromarray(rgb), size=size, return_tensors="pt"
            ).pixel_values.to(self._model.device, self._model.dtype)
            features = self._model.vision_model(pixels, interpolate_pos_encoding=True)[0]
            self._last_image = rgb.copy(), features
        return self._last_image[1]


class ChatModel(LanguageModel):
    """An image-text-to-text model with a chat template, such as SmolVLM."""

    is_remote = False

    def __init__(self, model: Any, processor: Any, timeout_seconds: float) -> None:
        self._model, self._processor, self._timeout_seconds = model, processor, timeout_seconds
        self.max_image_count = 2 if model.device.type == "cpu" else 6  # each takes a CPU seconds

    @torch.inference_mode()
    def generate_replies(self, prompt: Prompt) -> list[Reply]:
        """Without options, return the greedy reply, scored by its least probable token."""
        deadline = time.monotonic() + self._timeout_seconds
        inputs = self._build_inputs(prompt)
        output = self._model.generate(
            **inputs,
            max_new_tokens=1 if prompt.options else prompt.max_token_count,
            max_time=self._timeout_seconds,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        if time.monotonic() > deadline:
            raise LanguageModelError(
                f"The language model timed out after {self._timeout_seconds:g} s "
                "(language_model_timeout)."
            )
        if prompt.options:
            return _rank_options(output.logits[0][0], prompt.options, self._processor.tokenizer)
        probabilities, tokens = torch.cat(output.logits).float().softmax(-1).max(-1)
        text = self._processor.decode(tokens, skip_special_tokens=True)
        return [Reply(validate_reply(text), float(probabilities.min()))]

    def _build_inputs(self, prompt: Prompt) -> Any:
        images = [Image.fromarray(rgb) for rgb in prompt.images[: self.max_image_count]]
        text = f"{prompt.text}\n{prompt.instruction}".strip()
        text = text.replace("<", " ")  # prevents special tokens in a question
        content = [*({"type": "image"} for _ in images), {"type": "text", "text": text}]
        chat = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = self._processor(text=chat, images=images or None, return_tensors="pt")
        return inputs.to(self._model.device, self._model.dtype)


def _rank_options(logits: Tensor, options: Sequence[str], tokenizer: Any) -> list[Reply]:
    """Return `options` by the probability of their first token, normalised over the options."""
    probabilities, totals = logits.float().softmax(0), []
    for option in options:
        words = option, *OPTION_SYNONYMS.get(option, ())
        tokens = {
            tokenizer.encode(prefix + spelling, add_special_tokens=False)[0]
            for word in words
            for spelling in (word, word.title())
            for prefix in ("", " ")
        }
        totals.append(probabilities[list(tokens)].sum())
    replies = map(Reply, options, (torch.stack(totals) / sum(totals)).tolist())
    return sorted(replies, key=lambda reply: -(reply.probability or 0))


def load_local_model(source: str, device: torch.device, timeout_seconds: float) -> LanguageModel:
    """Return the model with the Hugging Face name, or in the directory, `source`."""
    import transformers

    config = load_from_hub(transformers.AutoConfig, source)
    is_blip = config.architectures == ["BlipForQuestionAnswering"]
    is_chat_model = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if not is_blip and (not is_chat_model or config.model_type == "blip"):
        raise EqaError(
            f"The language model {source!r} has model_type {config.model_type!r}; expected "
            "BlipForQuestionAnswering, or an image-text-to-text chat model such as SmolVLM."
        )
    options = SMOLVLM_OPTIONS if config.model_type in SMOLVLM_MODEL_TYPES else {}
    processor = load_from_hub(transformers.AutoProcessor, source, **options)
    if not (is_blip or processor.chat_template):
        raise EqaError(f"The language model {source!r} has no chat template.")
    model_class = (
        transformers.BlipForQuestionAnswering
        if is_blip
        else transformers.AutoModelForImageTextToText
    )
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    model = load_from_hub(model_class, source, use_safetensors=True, dtype=dtype).eval().to(device)
    return BlipModel(model, processor) if is_blip else ChatModel(model, processor, timeout_seconds)
