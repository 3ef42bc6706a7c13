"""Renders the templates of eqa_lab, with every value escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from eqa_core.labels import COLORS


def render_template(name: str, **variables: Any) -> str:
    """Return the HTML of the template `name`, a path relative to the eqa_lab package."""
    return _load_environment().get_template(name).render(**variables)


@cache
def _load_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["colors"] = COLORS
    environment.filters["percent"] = lambda fraction: f"{fraction:.0%}"
    return environment
