import ast
import re
from pathlib import Path

import monai_cmr_moco


def codes_in_the_source():
    for path in Path(monai_cmr_moco.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("Notice", "Rule"):
                severity, code, *_ = *(getattr(argument, "value", None) for argument in call.args), None, None
                if severity in ("review", "note"):
                    yield severity, code


def test_the_manual_lists_every_code_under_its_severity():
    page = (Path(__file__).parents[2] / "docs/notices.md").read_text(encoding="utf-8")
    listed = {
        (severity, code)
        for severity, part in zip(("review", "note"), page.split("\n## ")[1:], strict=True)
        for cell in re.findall(r"^\| (`.*?) \|", part, re.MULTILINE)
        for code in re.findall(r"`(\w+)`", cell)
    }
    assert listed == set(codes_in_the_source())
