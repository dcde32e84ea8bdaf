"""`forewarn status` against a scripted service."""

import json
import os
import socket
import subprocess
import time

import pytest

START = {"event": "start", "cameras": ["front", "rear"]}
LOST = {"event": "health", "camera": "rear", "state": "lost", "detail": "un\033plugged"}


def verdicts(camera, **fields):
    """Two that were captured five seconds apart, and hold for an hour."""
    verdict = {"event": "verdict", "camera": camera, "label": "cat", "reliable": True, "reasons": []}
    times = [time.monotonic_ns() // 1000 - age for age in (6_000_000, 1_000_000)]
    return [verdict | {"captured_monotonic_us": then, "valid_for_ms": 3.6e6} | fields for then in times]


def status(folder, events, *options, hang_up=False):
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as server:
        command = [os.environ["FOREWARN"], "status", "--socket", folder / "socket", *options]
        child = subprocess.Popen(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with server.accept()[0] as client:
            client.sendall("".join(f"{json.dumps(event)}\n" for event in events).encode())
            if hang_up:
                client.close()
            said = child.communicate()[0]
    (folder / "socket").unlink()
    return child.returncode, said


def test_fresh_verdicts_count_whether_or_not_they_are_reliable(tmp_path):
    doubted = verdicts("rear", reliable=False, reasons=["newer_reason"])
    events = [START, {"event": "newer_kind"}, *verdicts("front"), *doubted]
    assert status(tmp_path, events) == (0, "front  ok  cat  reliable\nrear  ok  cat  UNRELIABLE: newer_reason\n")


@pytest.mark.parametrize(
    "rear",
    [
        verdicts("rear")[:1],
        verdicts("rear", valid_for_ms=500),
        verdicts("rear", reasons=["late"], reliable=False),
        verdicts("rear", label=None, reliable=False),
    ],
    ids=["one", "stale", "late", "invalid"],
)
def test_other_verdicts_do_not(tmp_path, rear):
    code, said = status(tmp_path, [START, *rear, *verdicts("front")])
    assert code == 1 and "no fresh verdicts from rear within" in said


def test_a_lost_camera_shows_no_old_label(tmp_path):
    events = [START, *verdicts("rear"), LOST, *verdicts("front")]
    expected = "front  ok  cat  reliable\nrear  lost: un\\u{1b}plugged\n"
    assert status(tmp_path, events, "--camera", "front") == (0, expected)
    assert status(tmp_path, events, "--list", "working") == (0, "front\n")
    assert status(tmp_path, events, "--list", "all") == (0, "front\nrear\n")


def test_a_service_that_is_silent_or_stops_or_lacks_the_camera_is_a_failure(tmp_path):
    for (code, said), cause in [
        (status(tmp_path, []), "says nothing"),
        (status(tmp_path, [START], hang_up=True), "stopped"),
        (status(tmp_path, [START], "--camera", "side"), "no camera named side"),
    ]:
        assert code == 1 and cause in said
