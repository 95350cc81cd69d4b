"""MkDocs hooks that put the README and the changelog on the site, and tidy the docstrings' cross-references."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
FROM_THE_ROOT = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_files(files, config):
    for page, source in FROM_THE_ROOT.items():
        text = (
            (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](").replace("](CHANGELOG", "](changelog")
        )
        files.append(File.generated(config, page, content=text))
    return files


def on_page_content(html, **_):
    """Sphinx's roles, such as ``:func:``, mean nothing to MkDocs."""
    return re.sub(r":(?:func|class|mod|meth|attr):<code>(?:~[\w.]*\.)?", "<code>", html)
