"""Profiles select the perception and answering models."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from eqa_core.errors import EqaError
from eqa_core.question import AnyQuestion, FreeQuestion, TourQuestion, parse
from eqa_core.question.templates import extract_noun_phrases


class ProfileTraits(NamedTuple):
    uses_pretrained_models: bool
    image_scale: int  # the render size as a multiple of the default camera's


PROFILE_TRAITS = {
    "sim": ProfileTraits(uses_pretrained_models=False, image_scale=1),
    "pretrained": ProfileTraits(uses_pretrained_models=True, image_scale=3),
}
PROFILES = tuple(PROFILE_TRAITS)
AUTO_PROFILE = "auto"  # commands and launch files replace it by one of PROFILES
GENERATED_HOUSES_PATTERN = r"\s*([+-]?\d+(:\d+)?)?\s*"  # a seed, a range of seeds, or no choice
MAX_SIM_HEIGHT_ERROR_METRES = 0.05  # the sim profile was trained at the default camera height
SERVER_URL_PATTERN = r"https?://([\w.-]+|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?(/[!-~]*)?"
MAX_PORT = 65535
PRETRAINED_INSTALL_HINT = "pip install 'transformers>=5' (the package's `pretrained` extra)"


@dataclass(frozen=True)
class Profile:
    """`sim` is small, and is trained only on renders. `pretrained` is for real images."""

    profile: str = PROFILES[0]
    # Each is a Hugging Face model name, or a directory.
    backbone: str = "facebook/dinov2-small"
    language_model: str = "Salesforce/blip-vqa-base"  # or the URL of an OpenAI-compatible server
    finder: str = "google/siglip-base-patch16-224"  # embeds crops; if empty, none are kept
    detector: str = "google/owlvit-base-patch32"  # locates objects in images without a map
    language_model_name: str = ""  # of the model on the server
    language_model_timeout: float = 40.0  # seconds per reply; below the navigator's answer_timeout

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise EqaError(f"Unknown profile {self.profile!r}. Choose from: {', '.join(PROFILES)}.")
        if not 0 < self.language_model_timeout < math.inf:
            raise EqaError(
                f"language_model_timeout is {self.language_model_timeout}; "
                "expected a positive number of seconds."
            )
        if self.uses_language_server:
            _check_server_url(self.language_model)
        elif self.language_model_name:
            raise EqaError(
                "language_model_name requires a server: "
                "set language_model to a URL, such as http://localhost:11434/v1."
            )
        if self.pretrained and not find_spec("transformers"):
            raise EqaError(
                f"The pretrained profile is not installed. Run {PRETRAINED_INSTALL_HINT}. "
                "Profile sim needs no more packages, but is accurate only in generated houses."
            )

    @property
    def pretrained(self) -> bool:
        return PROFILE_TRAITS[self.profile].uses_pretrained_models

    @property
    def uses_language_server(self) -> bool:
        return "://" in self.language_model

    @property
    def image_scale(self) -> int:
        """The render size as a multiple of the default camera's."""
        return PROFILE_TRAITS[self.profile].image_scale

    def read(self, text: str, allow_tours: bool = True) -> AnyQuestion:
        """Return the parsed question, or raise EqaError if this profile cannot answer it.

        Without `allow_tours`, a question about the whole house is read as a free question.
        """
        question = parse(text, anything=self.pretrained)
        if isinstance(question, TourQuestion):
            # For one real object, the vision-language model is more accurate than the map.
            is_single_object = (
                len(extract_noun_phrases(question.program)) == 1 and question.kind != "count"
            )
            if not allow_tours or (self.pretrained and is_single_object and question.target):
                question = question.free
        if isinstance(question, FreeQuestion) and question.kind == "free" and not self.pretrained:
            hint = "" if find_spec("transformers") else f", after {PRETRAINED_INSTALL_HINT}"
            raise EqaError(
                f"{question.unsupported_reason} For any question, use profile pretrained{hint}."
            )
        return question


def _check_server_url(url: str) -> None:
    """The messages do not quote `url`, because it may contain a key."""
    if re.search("[@?#]", url):
        raise EqaError(
            "The language_model URL has credentials or a query, which logs would show. "
            "Pass the key in the environment variable OPENAI_API_KEY."
        )
    match = re.fullmatch(SERVER_URL_PATTERN, url, re.ASCII | re.IGNORECASE)
    if not match or int(match["port"] or 0) > MAX_PORT:
        raise EqaError("The language_model URL is invalid; expected http[s]://HOST[:PORT][/PATH].")


SIM_PROFILE = Profile()


def select_simulation_profile(
    houses: Iterable[object], has_furniture: bool, camera_height: float, robot: str
) -> str:
    """Return the profile that AUTO_PROFILE stands for in a simulation of `houses`.

    It is `sim` only for generated houses with their own furniture, seen by the default camera.
    """
    from eqa_core.camera import Camera  # `eqa -h` must not import NumPy

    is_in_domain = (
        all(re.fullmatch(GENERATED_HOUSES_PATTERN, str(house)) for house in houses)
        and not has_furniture
        and abs(camera_height - Camera.mount_height) <= MAX_SIM_HEIGHT_ERROR_METRES
        and robot.lower() == "default"
    )
    return "sim" if is_in_domain else "pretrained"
