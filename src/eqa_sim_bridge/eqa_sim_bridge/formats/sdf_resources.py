"""Locates and parses the files that an SDF world refers to. Nothing is downloaded."""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from eqa_core import EqaError
from eqa_sim_bridge.formats.files import SearchPathSource, resolve_relative_path

MODEL_PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH", "IGN_GAZEBO_RESOURCE_PATH", "GAZEBO_MODEL_PATH", "GAZEBO_RESOURCE_PATH",
    "SDF_PATH",
)  # fmt: skip
MAX_XML_MEGABYTES = 20
_FUEL_PATTERN = re.compile(r"https?://.*?/models/([^/]+)(?:/(?:\d+|tip)(?:/files)?)?(/.*)?", re.I)


class ModelPath(SearchPathSource):
    """The world's directory, `models` in it and next to it, and MODEL_PATH_VARIABLES."""

    def __init__(self, world_path: Path) -> None:
        directory = world_path.resolve().parent
        self._roots = [directory, directory / "models", directory.parent / "models"]
        for variable in MODEL_PATH_VARIABLES:
            entries = os.environ.get(variable, "").split(os.pathsep)
            self._roots += [Path(entry).resolve() for entry in entries if entry]
        super().__init__(self._roots)

    def resolve_uri(self, uri: str, referrer: str) -> str | None:
        """Return the name for `read` of `uri` in the file `referrer`, or None if not found."""
        uri = unquote(uri.strip())
        if fuel_match := _FUEL_PATTERN.fullmatch(uri):
            uri = f"model://{fuel_match[1]}{fuel_match[2] or ''}"
        scheme, _, path = uri.rpartition("://")
        if scheme not in ("", "file", "model", "package"):
            return None
        candidates = [resolve_relative_path(referrer, path), path]
        if scheme in ("model", "package"):
            # A model's directory is often named differently from its URIs, or is the world's own.
            inner_path = path.partition("/")[2]
            own_directory = referrer.partition("/")[0] if "/" in referrer else ""
            candidates = [path]
            if inner_path:
                candidates += [posixpath.join(own_directory, inner_path), inner_path]
        absolute_path = Path(os.path.normpath(self._roots[0] / path))
        candidates += [
            absolute_path.relative_to(root).as_posix()
            for root in self._roots
            if absolute_path.is_relative_to(root)
        ]
        return next((posixpath.normpath(name) for name in candidates if self.find_path(name)), None)

    def find_model_file(self, name: str) -> str:
        """Return the SDF file of the model directory `name`, or `name` if it is not a directory."""
        path = self.find_path(name)
        if not path or not path.is_dir():
            return name
        config_name = f"{name}/model.config"
        entries = self.parse_xml(config_name).findall("sdf") if self.read(config_name) else []
        entries.sort(
            key=lambda entry: [*map(int, re.findall(r"\d{1,4}", entry.get("version", "")))]
        )
        return f"{name}/{(entries[-1].text or '').strip() if entries else 'model.sdf'}"

    def parse_xml(self, name: str) -> Element:
        """Return the root element of the file `name`."""
        content = self.read(name)
        if content is None:
            raise EqaError(f"{name} is missing or empty.")
        if len(content) > MAX_XML_MEGABYTES * 1e6:
            raise EqaError(f"{name} is larger than {MAX_XML_MEGABYTES} MB. Reduce its size.")
        # Gazebo's parser accepts undeclared prefixes, "--" in comments and a late declaration.
        content = re.sub(rb"(?s)<!--.*?(?:-->|\Z)", b"", content).strip()
        content = re.sub(rb"(</?|\s)(gz|ignition):(?=\w)", rb"\1\2_", content)
        try:
            return ElementTree.fromstring(content)
        except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
            raise EqaError(f"{name} is not valid XML ({error}).") from None
