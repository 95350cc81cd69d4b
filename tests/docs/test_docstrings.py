import doctest
from importlib import import_module
from pathlib import Path

import pytest

import monai_cmr_moco

PACKAGE = Path(monai_cmr_moco.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, readers_folder):
    module = import_module(name)
    assert "doctest: +SKIP" not in Path(module.__file__).read_text(encoding="utf-8")
    outcome = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted
    assert not outcome.failed
