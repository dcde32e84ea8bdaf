"""Follows a forewarn daemon, and says whether a camera's label can be believed now. It needs no other file.

with Client("/run/forewarn/events.sock") as client:  # or Client(("192.168.1.5", 7471))
    reading = client.read("front")                   # never blocks
    if reading.reliable:
        act_on(reading.label)
"""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import time
from collections import deque
from typing import Any, BinaryIO, NamedTuple

SILENCE_S = 3.0  # A live camera has a heartbeat every second.
RETRY_S = 0.2
PICTURE_HOLDS_MS = 1000.0  # A picture file's verdict states no time of its own.
MAX_GREETING_S = 0.2  # A slower greeting relates the two clocks too loosely.
MAX_DRIFT = 500e-6  # Between the two clocks.
MAX_LINE_BYTES = 1 << 20
MAX_DOUBTS = 1000


class Reading(NamedTuple):
    reliable: bool
    reasons: tuple[str, ...]
    """The verdict's or the early warning's, or a state of health, or "stale", or "silent"."""
    label: str | None = None
    verdict: dict[str, Any] | None = None
    """The whole event, while it stands."""


class Client:
    """Reads on a thread of its own, and reconnects by itself. The logger `forewarn` says why it is cut off."""

    def __init__(self, address: str | os.PathLike[str] | tuple[str, int]) -> None:
        self._address: str | tuple[str, int]
        if isinstance(address, (str, os.PathLike)):
            self._family, self._address = socket.AF_UNIX, os.fspath(address)
        else:
            host, port = address
            self._family, self._address = socket.AF_INET6 if ":" in host else socket.AF_INET, (host, int(port))
        self._closed = threading.Event()
        # By camera: the reading, and when it expires on this machine's monotonic clock.
        self._readings: dict[str, tuple[Reading, float]] = {}
        self._early: dict[str, dict[str, Any]] = {}
        self._doubts: deque[tuple[str, range]] = deque(maxlen=MAX_DOUBTS)
        threading.Thread(target=self._run, name="forewarn", daemon=True).start()

    def read(self, camera: str) -> Reading:
        held = self._readings.get(camera)
        if held is None or self._closed.is_set():
            return Reading(False, ("silent",))
        reading, expiry = held
        return reading if time.monotonic() < expiry else Reading(False, ("stale",))

    def is_in_doubt(self, camera: str, frame: int) -> bool:
        """Whether, since connecting, the daemon has found that damaged weights may have made that frame's verdict."""
        return any(name == camera and frame in frames for name, frames in self._doubts.copy())

    def close(self) -> None:
        self._closed.set()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        told = None
        while not self._closed.is_set():
            try:
                self._follow()
            except (OSError, ValueError, KeyError, TypeError) as error:
                is_news = bool(self._readings) or str(error) != told
                self._readings, self._early, told = {}, {}, str(error)
                if is_news and not self._closed.is_set():
                    logging.getLogger("forewarn").warning("no events from forewarn at %s: %s", self._address, error)
            self._closed.wait(RETRY_S)

    def _follow(self) -> None:
        with socket.socket(self._family) as connection, connection.makefile("rb") as lines:
            connection.settimeout(SILENCE_S)
            then = time.monotonic()
            connection.connect(self._address)
            start = _next_event(lines)
            self._doubts.clear()
            if start["schema"] != 1:
                raise ValueError("its events have a newer schema; take the client of its release")
            if time.monotonic() - then > MAX_GREETING_S:
                raise TimeoutError(f"it took over {MAX_GREETING_S} s to greet")
            # This clock less the daemon's. It starts too low, which only makes verdicts expire early. It may rise as
            # fast as clocks drift, but never so far that a verdict would have arrived before it was sent.
            offset = then - start["monotonic_us"] / 1e6
            while not self._closed.is_set():
                event, now = _next_event(lines), time.monotonic()
                if event["event"] == "verdict":
                    sent = event["captured_monotonic_us"] / 1e6 + event["latency_ms"] / 1e3
                    offset, then = min(offset + MAX_DRIFT * (now - then), now - sent), now
                self._take(event, offset)

    def _take(self, event: dict[str, Any], offset: float) -> None:
        kind, camera = event["event"], event.get("camera", "")
        if doubt := event.get("in_doubt"):
            self._doubts.append((camera, range(doubt["first"], doubt["last"] + 1)))
        if kind == "health" and event["state"] != "ok":
            self._readings[camera] = Reading(False, (event["state"],)), time.monotonic() + SILENCE_S
        elif kind == "early" and event["warning"]:
            self._early[camera] = event
            self._readings[camera] = Reading(False, tuple(event["reasons"])), time.monotonic() + SILENCE_S
        # A verdict on an older frame does not take back the warning of a newer one.
        elif kind == "verdict" and event["frame"] >= self._early.get(camera, event)["frame"]:
            expiry = event["captured_monotonic_us"] / 1e6 + (event["valid_for_ms"] or PICTURE_HOLDS_MS) / 1e3 + offset
            reading = Reading(event["reliable"] is True, tuple(event["reasons"]), event["label"], event)
            self._readings[camera] = reading, expiry


def _next_event(lines: BinaryIO) -> dict[str, Any]:
    if not (line := lines.readline(MAX_LINE_BYTES)):
        raise ConnectionError("it has ended, or has no room for another client")
    return json.loads(line)
