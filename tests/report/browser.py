import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

OFFLINE = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def rendered(page: Path) -> str:
    """The page's DOM after its scripts have run in headless Chromium, in a narrow window."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not on the PATH")
    command = ["chromium", "--headless", "--disable-gpu", "--disable-quic", *OFFLINE, "--window-size=700,900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium refuses to start as root without it.
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command += [f"--user-data-dir={profile}", "--dump-dom", page.resolve().as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
