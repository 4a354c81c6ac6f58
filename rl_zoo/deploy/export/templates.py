"""Filling in the text of an export."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("rl_zoo.deploy.export", ".")
    options: Any = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    return (
        jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **options)
        .get_template(template)
        .render(values)
    )
