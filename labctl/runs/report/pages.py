"""What the HTML reports have in common."""

import base64
import io
from datetime import datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template_name: str, **values: object) -> str:
    """Return the HTML of a template in this package. All text in `values` is escaped."""
    created = f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z} by labctl {version('nmr-labctl')}"
    return _TEMPLATES.get_template(template_name).render(made=created, **values)


def encode_figure(figure: Figure) -> str:
    """Return `figure` as a data URL for an `img`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
