import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright
from support import AWKWARD_NAME, FOREWARN, LABELS, PATIENCE_S, eventually, free_port

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        rebinding = "--host-resolver-rules=MAP other.test 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[rebinding])


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(1000 * PATIENCE_S)
        yield page


def test_the_page_follows_the_camera_and_keeps_names_as_text(daemon, page):
    daemon.start("--http=0", name=AWKWARD_NAME)
    url, asked, errors = daemon.logged(r"http://\S+/"), set(), []
    page.on("request", lambda request: asked.add(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(url)
    expect(page.locator(".trust")).to_have_text("Reliable")
    expect(page.locator(".label")).to_have_text(LABELS[0])
    assert page.locator(".name").text_content() == AWKWARD_NAME
    expect(page.locator("figcaption")).to_contain_text("4 \N{MULTIPLICATION SIGN} 4")

    daemon.noise = 204
    expect(page.locator(".trust")).to_have_text("Not reliable")
    expect(page.locator(".why")).to_contain_text("The picture is degraded.")
    expect(page.locator(".value").first).to_contain_text("0.40, threshold 0.")
    line, limit = (page.locator(name).first.evaluate("path => path.getBBox().y") for name in (".line", ".limit"))
    assert line < limit, "the uncertainty is drawn above its threshold"
    assert (page.title(), errors) == ("forewarn", [])
    assert all(other.startswith((url, "data:")) for other in asked)


def test_the_page_turns_stale_when_the_frames_or_the_daemon_stop(daemon, page):
    daemon.start(f"--http={free_port()}")
    page.goto(daemon.logged(r"http://\S+/"))
    for stop, resume, words in [
        (lambda: setattr(daemon, "is_stalled", True), lambda: setattr(daemon, "is_stalled", False), "No verdict: lost"),
        (
            lambda: daemon.process.send_signal(signal.SIGSTOP),
            lambda: daemon.process.send_signal(signal.SIGCONT),
            "Stale",
        ),
        (lambda: daemon.process.kill(), daemon.restart, "Stale"),
    ]:
        expect(page.locator(".trust")).to_have_text("Reliable")
        stop()
        expect(page.locator("section.stale .trust")).to_have_text(words)
        expect(page.locator(".label")).not_to_have_text(LABELS[0])
        resume()
    expect(page.locator(".trust")).to_have_text("Reliable")


def test_another_site_cannot_read_the_camera(daemon, page, spawn, tmp_path):
    port, other = free_port(), free_port()
    daemon.configure(f"outputs.http.listen = {port}")
    url = daemon.logged(r"http://\S+/")
    read = "url => fetch(url).then(answer => answer.text(), () => 'refused')"
    page.goto(url)
    eventually(lambda: '"picture":"' in page.evaluate(read, f"{url}state"))

    assert page.goto(f"http://other.test:{port}/state").status == 403
    assert "picture" not in page.evaluate(read, "/state")

    site = [sys.executable, "-u", "-m", "http.server", "--bind=127.0.0.1", str(other)]
    spawn(site, cwd=tmp_path, stdout=subprocess.PIPE).stdout.readline()
    page.goto(f"http://127.0.0.1:{other}/")
    assert page.evaluate(read, f"{url}state") == "refused"


def test_the_demo_serves_the_page(spawn, page):
    demo = spawn([FOREWARN, "demo", "--http=0"], stderr=subprocess.PIPE, text=True)
    page.goto(next(word for line in demo.stderr for word in line.split() if word.startswith("http://")))
    expect(page.locator(".name")).to_have_text("demo")
    expect(page.locator(".numbers")).to_contain_text("confidence")
    demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0


def test_promtool_accepts_the_metrics(daemon):
    daemon.noise = 204
    daemon.start("--http=0", name=AWKWARD_NAME)
    url = daemon.logged(r"http://\S+/")
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def metrics_with(words):
        return eventually(lambda: words in (text := client.open(f"{url}metrics").read().decode()) and text)

    metrics_with('state="ok"} 1')
    daemon.is_stalled = True
    metrics = metrics_with('forewarn_faults_total{camera="<b>\\"a\\\\ #+\\nb",state="lost"}')
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
