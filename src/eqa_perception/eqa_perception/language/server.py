"""A language model on an OpenAI-compatible server, such as Ollama, llama.cpp or vLLM."""

import asyncio
import base64
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any
from urllib.parse import urlsplit

import cv2
import httpx2
import msgspec
import numpy as np
import openai

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_perception.language.protocol import (
    LanguageModel,
    LanguageModelError,
    Prompt,
    Reply,
    sanitize_text,
    validate_reply,
)

API_KEY_VARIABLE = "OPENAI_API_KEY"
MAX_RESPONSE_BYTES = 1 << 20
MAX_TOKEN_COUNT = 1024  # a reasoning model uses hundreds before its answer
MAX_ERROR_CHARACTERS = 200
JPEG_QUALITY = 92


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    """The client library does not validate a response. Tool calls are never read."""

    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in self._stream:
            if (byte_count := byte_count + len(chunk)) > MAX_RESPONSE_BYTES:
                raise LanguageModelError(
                    f"The language model's reply is too long: over {MAX_RESPONSE_BYTES} bytes."
                )
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_response_size(response: httpx2.Response) -> None:
    response.stream = _BoundedStream(response.stream)


class ServerModel(LanguageModel):
    """Sends each prompt once, to the profile's URL alone: no retries, redirects or proxies."""

    is_remote = True
    max_image_count = 6

    def __init__(self, profile: Profile) -> None:
        url = profile.language_model.rstrip("/").removesuffix("/chat/completions")
        self._url = url if urlsplit(url).path else f"{url}/v1"
        self._model_name = profile.language_model_name
        self._timeout_seconds = profile.language_model_timeout
        self._api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise EqaError(f"{API_KEY_VARIABLE} has characters that are not printable ASCII.")

    def generate_replies(self, prompt: Prompt) -> list[Reply]:
        # In a thread, because the caller's may already run an event loop.
        executor = ThreadPoolExecutor(1)
        future = executor.submit(asyncio.run, self._request_completion(prompt))
        executor.shutdown(wait=False)
        try:
            choice = msgspec.json.decode(future.result(), type=_Completion).choices[0]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise LanguageModelError(
                f"The language model's reply is malformed: {self._describe_error(error)}."
            ) from None
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise LanguageModelError("The language model refused to answer.")
        if choice.finish_reason == "length":
            raise LanguageModelError(
                f"The language model's reply is too long: over {MAX_TOKEN_COUNT} tokens."
            )
        return [Reply(validate_reply(self._redact_key(choice.message.content or "")))]

    async def _request_completion(self, prompt: Prompt) -> bytes:
        """The timeout covers the whole exchange, because a server can send bytes slowly."""
        try:
            return await asyncio.wait_for(self._post_prompt(prompt), self._timeout_seconds)
        except asyncio.TimeoutError:
            cause = f"timed out after {self._timeout_seconds:g} s (language_model_timeout)"
        except openai.APIStatusError as error:
            cause = f"failed with HTTP {error.status_code}: {self._describe_error(error.body)}"
            if error.status_code in (401, 403):
                cause += f". Check {API_KEY_VARIABLE}"
            elif error.status_code in (400, 404):
                cause += f". Check the URL, and language_model_name ({self._model_name!r})"
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, LanguageModelError):
                raise error.__cause__ from None
            cause = f"is unreachable: {self._describe_error(error.__cause__)}"
        raise LanguageModelError(f"The language model at {self._url} {cause}.")

    async def _post_prompt(self, prompt: Prompt) -> bytes:
        content: list[Any] = [
            {"type": "image_url", "image_url": {"url": _encode_data_url(rgb)}}
            for rgb in prompt.images[: self.max_image_count]
        ]
        content.append({"type": "text", "text": f"{prompt.text}\n{prompt.instruction}".strip()})
        response_format: Any = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": prompt.json_schema},
        }
        http_client = httpx2.AsyncClient(
            transport=httpx2.AsyncHTTPTransport(),  # an explicit transport ignores HTTP_PROXY
            headers={"Accept-Encoding": "identity"},
            event_hooks={"response": [_limit_response_size]},
        )
        async with openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._api_key or "none",  # the client requires one
            timeout=None,
            max_retries=0,
            http_client=http_client,
        ) as client:
            response = await client.chat.completions.with_raw_response.create(
                model=self._model_name,
                messages=[{"role": "user", "content": content}],
                max_tokens=MAX_TOKEN_COUNT,
                temperature=0,
                response_format=response_format if prompt.json_schema else openai.omit,
            )
            return await response.http_response.aread()

    def _describe_error(self, error: object) -> str:
        detail = error.get("message", error) if isinstance(error, dict) else error
        text = sanitize_text(self._redact_key(str(detail) or type(detail).__name__))
        return text[:MAX_ERROR_CHARACTERS].rstrip(".")

    def _redact_key(self, text: str) -> str:
        """Some servers quote a rejected key."""
        return text.replace(self._api_key, "[key]") if self._api_key else text


def _encode_data_url(rgb: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
