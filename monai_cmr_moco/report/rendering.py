"""HTML from the package's templates. Styles, scripts and images all go into the page itself."""

from base64 import b64encode
from functools import cache
from importlib.resources import files
from io import BytesIO
from operator import contains

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from monai_cmr_moco import __version__


def render(template: str, **values: object) -> str:
    """The page that ``template``, a file in ``templates/``, makes of ``values``. All text in them is escaped."""
    return _environment().get_template(template).render(values)


def data_url(image: Image.Image, file_format: str, **options: object) -> str:
    """The image as an address that holds it, saved with Pillow's ``options``."""
    file = BytesIO()
    image.save(file, file_format, **options)
    return f"data:image/{file_format.lower()};base64,{b64encode(file.getvalue()).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("monai_cmr_moco.report"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["contains"] = contains
    environment.globals.update(asset=_asset, version=__version__, data_url=data_url)
    return environment


@cache
def _asset(name: str) -> Markup:
    return Markup((files("monai_cmr_moco.report") / "assets" / name).read_text(encoding="utf-8"))
