"""Filling in the HTML pages. They have no scripts and load nothing, and users' text is escaped."""

import base64
import os

import jinja2

from dan_jax.data.storage.atomic import replacing
from dan_jax.report.drawing import colour_of


def write_page(path: str | os.PathLike[str], template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dan_jax.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["colour"] = lambda identity: "#{:02x}{:02x}{:02x}".format(*colour_of(identity))
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template(template).render(values)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "replace")
