"""Runs each page's shell and Python blocks in order, but for those after ``<!-- not run -->``."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(sh|bash|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run(page, readers_folder, cmr_moco, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        for line in filter(str.strip, code.replace("\\\n", " ").splitlines()):
            if line.startswith("cmr-moco "):  # in this process, which has torch imported already
                run = cmr_moco(*shlex.split(line, comments=True)[1:])
                assert run.code == 0, f"{line}\n{run.text}"
            else:
                subprocess.run(line, shell=True, check=True)
