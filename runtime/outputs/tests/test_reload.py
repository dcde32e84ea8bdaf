"""A `SIGHUP` that swaps bundles, as each output tells of it."""

import json
import shutil
import signal
import urllib.request

from forewarn_client import Client
from support import LABELS, eventually


def test_no_output_keeps_trust_in_a_bundle_that_was_swapped_out(daemon, broker):
    # Other labels make the calibration stale.
    trusted, daemon.bundle = daemon.bundle, shutil.copytree(daemon.bundle, daemon.folder / "bundle")
    manifest = (trusted / "bundle.toml").read_text()
    broker.start()
    daemon.configure("outputs.http.listen = 0\noutputs.socket.path = 'events'\n" + broker.table())
    url, messages = daemon.logged(r"http://\S+/"), broker.subscribe()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        return opener.open(url + path).read().decode()

    def opinions():
        """Whether each output calls the camera reliable, or None while it has no verdict."""
        reading, journal = client.read("front"), (daemon.folder / "out").read_text()
        statuses = json.loads(get("state")) + (messages[-1]["cameras"] if messages else [])
        if not journal or [reading.label, *(status["label"] for status in statuses)] != 3 * [LABELS[0]]:
            return None
        gauge = 'forewarn_reliable{camera="front"} 1' in get("metrics")
        return {
            reading.reliable,
            gauge,
            "  reliable" in journal.splitlines()[-1],
            *(status["reliable"] for status in statuses),
        }

    def swap_to(text):
        (daemon.bundle / "bundle.toml").write_text(text)
        daemon.process.send_signal(signal.SIGHUP)

    with Client(daemon.folder / "events") as client:
        eventually(lambda: opinions() == {True})
        swap_to(manifest.replace('"green"', '"lime"'))
        eventually(lambda: opinions() == {False})
        eventually(lambda: client.read("front").reasons == ("stale_calibration",))
        [view] = json.loads(get("state"))
        assert view["thresholds"] is None and not any(point["reliable"] for point in view["trend"])
        swap_to(manifest)
        eventually(lambda: opinions() == {True})
