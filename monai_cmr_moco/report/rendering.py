"""HTML from the package's templates."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("monai_cmr_moco.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> str:
    """The page that ``template``, a file in ``templates/``, makes of ``values``. All text in them is escaped."""
    return _environment().get_template(template).render(values)
