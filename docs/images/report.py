"""Draws report.png, the top of the report on made-up customers: python docs/images/report.py

It needs Playwright, and Chromium on the PATH.
"""

import io
import runpy
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import gpuclust

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    table = Path(folder, "customers.csv")
    runpy.run_path(str(HERE / "../../examples/customers.py"))["main"](table)
    html = gpuclust.cluster(table, describe=["churned"]).report.to_html()

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    page.set_content(html)
    box = page.locator(".overview").bounding_box()
    picture = page.screenshot(clip={"x": 0, "y": 0, "width": 1440, "height": box["y"] + box["height"] + 8})

Image.open(io.BytesIO(picture)).convert("RGB").quantize(256).save(HERE / "report.png", optimize=True)
