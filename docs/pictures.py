"""Makes the pictures in ``docs/images`` from the demo study: ``python docs/pictures.py``.

Needs Playwright, and Chromium on the PATH.
"""

import shutil
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from monai_cmr_moco import correct
from monai_cmr_moco.simulation import simulate_study, write_demo_study

IMAGES = Path(__file__).parent / "images"
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
WIDTH = 1200
GIF_SIDE = 260


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        results = corrected_cohort(Path(folder))
        with Image.open(results / "demo_study" / "alignment.png") as picture:
            picture.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
            save(picture, "before_after.png")

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 690})
        page.goto((results / "cohort.html").as_uri())
        save(opened(page.screenshot()), "cohort.png")

        page.set_viewport_size({"width": 1320, "height": 1330})
        page.goto((results / "demo_study" / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        save(opened(page.screenshot()), "report.png")
        save(opened(page.locator("#function").screenshot()), "function.png")
        save_heartbeat(page)


def corrected_cohort(folder: Path) -> Path:
    """The results of the demo study, four more, one with a stranger's view, and one with a damaged file."""
    studies = folder / "studies"
    write_demo_study(studies / "demo_study")
    for seed in range(1, 7):
        simulated = simulate_study(seed, frames=6)
        if seed == 5:
            *planes, view = simulated.study.planes
            stranger = replace(view, cine=simulate_study(9, frames=6, disease="dilatation").study.planes[-1].cine)
            simulated = replace(simulated, study=replace(simulated.study, planes=(*planes, stranger)))
        simulated.write(studies / simulated.study.name)
    stack = studies / simulated.study.name / "sa.nii.gz"
    stack.write_bytes(stack.read_bytes()[:5000])
    correct(studies, folder / "corrected", workers=0)
    return folder / "corrected"


def save_heartbeat(page: Page) -> None:
    """A slice, the four-chamber view and the surfaces, as the report plays them."""
    canvases = [page.get_by_label(name) for name in ("sa slice 4 with", "4ch with", "Fitted surfaces")]
    frames = []
    for frame in range(int(page.get_attribute("#frame", "max") or 0) + 1):
        page.fill("#frame", str(frame))
        urls = (canvas.evaluate("(canvas) => canvas.toDataURL()") for canvas in canvases)
        images = (opened(b64decode(url.partition(",")[2])).resize((GIF_SIDE, GIF_SIDE)) for url in urls)
        frames.append(Image.fromarray(np.hstack([np.asarray(image) for image in images])))
    palette = reduced(frames[0], 64)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(IMAGES / "beating.gif", save_all=True, append_images=rest, duration=1000 / len(frames), loop=0)


def opened(png: bytes) -> Image.Image:
    return Image.open(BytesIO(png)).convert("RGB")


def reduced(image: Image.Image, colours: int) -> Image.Image:
    """The image in few colours, chosen so that thin coloured lines keep theirs."""
    return image.quantize(colours, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)


def save(image: Image.Image, name: str) -> None:
    reduced(image, 128).save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    main()
