"""Self-contained pages."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from rl_zoo.report.plots.style import figure_bytes

_TYPES = {".png": "image/png", ".gif": "image/gif", ".mp4": "video/mp4"}


def _data_url(suffix: str, content: bytes) -> str:
    return f"data:{_TYPES[suffix]};base64,{base64.b64encode(content).decode()}"


def embedded(path: Path) -> str:
    return _data_url(path.suffix, path.read_bytes())


def embedded_figure(figure: Figure) -> str:
    return _data_url(".png", figure_bytes(figure, "png"))


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("rl_zoo.report"), autoescape=True)
    return environment.get_template(template).render(values)
