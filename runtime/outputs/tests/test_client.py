import json
import signal
import socket
import time

import pytest
from forewarn_client import RETRY_S, Client
from support import LABELS, PATIENCE_S, eventually, free_port


def reads(client, reasons):
    return eventually(lambda: (reading := client.read("front")).reasons == reasons and reading)


@pytest.mark.parametrize("transport", ["socket", "tcp"])
def test_it_believes_a_label_only_while_the_daemon_vouches_for_it(daemon, transport):
    port = free_port()
    with Client(daemon.folder / "events" if transport == "socket" else ["127.0.0.1", port]) as client:
        assert client.read("front") == (False, ("silent",), None, None)
        daemon.start("--socket=events", f"--tcp={port}")
        assert reads(client, ())[:3] == (True, (), LABELS[0])
        daemon.noise = 204
        assert not reads(client, ("input_degraded",)).reliable
        daemon.noise, daemon.is_stalled = 0, True
        assert not reads(client, ("lost",)).reliable
        daemon.is_stalled = False
        reads(client, ())
        daemon.process.send_signal(signal.SIGSTOP)
        assert not reads(client, ("silent",)).reliable
        daemon.restart()
        assert reads(client, ()).reliable


def test_it_says_once_why_it_has_no_connection(tmp_path, caplog):
    with Client(str(tmp_path / "mistyped")):
        eventually(lambda: "No such file" in caplog.text)
        time.sleep(3 * RETRY_S)
    assert caplog.text.count("mistyped") == 1


@pytest.mark.parametrize("skew_s", [-1e6, 1e6])
def test_a_verdict_that_was_held_up_is_stale_whatever_the_other_clock_says(skew_s, monkeypatch):
    monkeypatch.setattr("forewarn_client.MAX_GREETING_S", PATIENCE_S)
    monkeypatch.setattr("forewarn_client.SILENCE_S", PATIENCE_S)

    def send(age_s=0, **event):
        time_us = 1e6 * (time.monotonic() + skew_s - age_s)
        times = {"monotonic_us": time_us, "captured_monotonic_us": time_us, "latency_ms": 0, "valid_for_ms": 100e3}
        connection.sendall(json.dumps({"camera": "front", "label": "cat"} | times | event).encode() + b"\n")

    with socket.create_server(("127.0.0.1", 0)) as server, Client(server.getsockname()) as client:
        connection, _ = server.accept()
        send(event="start", schema=1)
        send(event="verdict", frame=0, reliable=True, reasons=[], age_s=101)
        assert not reads(client, ("stale",)).reliable
        send(event="verdict", frame=1, reliable=True, reasons=[], age_s=1)
        assert reads(client, ()).reliable
        send(event="early", frame=3, warning=True, reasons=["blank"])
        send(event="verdict", frame=2, reliable=True, reasons=[])
        send(event="health", camera="rear", state="lost")
        eventually(lambda: client.read("rear").reasons == ("lost",))
        assert client.read("front")[:2] == (False, ("blank",))
        send(event="health", state="corrupted", in_doubt={"first": 1, "last": 2})
        assert not reads(client, ("corrupted",)).reliable
        assert [client.is_in_doubt("front", frame) for frame in range(4)] == [False, True, True, False]
        assert not client.is_in_doubt("rear", 1)
        connection.close()
