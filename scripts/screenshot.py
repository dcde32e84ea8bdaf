"""Photographs the demo's live page when its charts are full and SensorNet has just begun to warn."""

import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright


def main(forewarn: str, out: str) -> None:
    demo = subprocess.Popen([forewarn, "demo", "--http=0"], stderr=subprocess.PIPE, text=True)
    try:
        url = next(word for line in demo.stderr or [] for word in line.split() if word.startswith("http://"))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1120, "height": 100})
            page.wait_for_timeout(60_000)
            page.goto(url)
            page.wait_for_function("() => document.querySelector('section.reliable')")
            page.wait_for_function("() => document.querySelector('.why').textContent.includes('degraded')")
            page.screenshot(path=out, full_page=True)
    finally:
        demo.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
