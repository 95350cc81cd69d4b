"""``cmr-moco pack``."""

from pathlib import Path
from typing import Annotated

import typer


def pack(
    bundle: Annotated[Path, typer.Argument(help="A bundle's folder, or a shipped bundle's name, such as sa_seg.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write the archive to.")] = Path(),
) -> None:
    """Pack a bundle as a zip archive in the MONAI model zoo's layout."""
    from monai_cmr_moco.bundle.archive import pack_bundle

    typer.echo(f"Wrote {pack_bundle(bundle, output)}")
