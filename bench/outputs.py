"""Measures the CPU time that the outputs add to a frame. Usage: python3 bench/outputs.py [ROUNDS]; it needs mosquitto.

The frames are noise of the networks' own size: there is nothing to resize, and the recorder keeps every one. The runs
with and without outputs share one core at the same time, so whatever else slows the machine slows both.
"""

import contextlib
import http.client
import os
import random
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

FOREWARN = Path(__file__).parents[1].resolve() / "target/release/forewarn"
FRAMES = 1500
RUN = "run --source noise.rgb --size 32x32 --format rgb --threads 1 --json"


def listen(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as client:
        client.connect(address)
        while client.recv(1 << 16):
            pass


def ask(port: int, path: str, pause_s: float) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        connection.getresponse().read()
    time.sleep(pause_s)


def microseconds_a_frame(folder: str, options: str, consumers: list[Callable[[], None]]) -> float:
    """User and system time of all the daemon's threads."""
    quiet = subprocess.DEVNULL
    command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), str(FOREWARN), *f"{RUN} {options}".split()]
    daemon = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    ended = threading.Event()

    def keep_up(consumer: Callable[[], None]) -> None:
        while not ended.wait(0.002):
            with contextlib.suppress(OSError, http.client.HTTPException):
                consumer()

    for consumer in consumers:
        threading.Thread(target=keep_up, args=[consumer]).start()
    _, status, usage = os.wait4(daemon.pid, 0)
    ended.set()
    if status:
        sys.exit(f"forewarn {RUN} {options} failed")
    return 1e6 * (usage.ru_utime + usage.ru_stime) / FRAMES


def main(rounds: str = "9") -> None:
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    web, tcp, mqtt = (probe.getsockname()[1] for probe in probes)
    for probe in probes:
        probe.close()
    with TemporaryDirectory() as folder, contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        stack.callback(subprocess.Popen(["mosquitto", "-p", str(mqtt)], stderr=subprocess.DEVNULL).kill)
        Path(folder, "noise.rgb").write_bytes(random.Random(0).randbytes(FRAMES * 32 * 32 * 3))
        every = f"--socket events --tcp {tcp} --http {web} --mqtt mqtt://127.0.0.1:{mqtt} --flight-recorder flight"
        consumers = [
            lambda: listen(socket.AF_UNIX, f"{folder}/events"),
            lambda: listen(socket.AF_INET, ("127.0.0.1", tcp)),
            lambda: ask(web, "/state", 0.15),
            lambda: ask(web, "/metrics", 1),
        ]
        for name, present in [("nobody listening", []), ("a consumer on each", consumers)]:
            pairs = [
                list(pool.map(microseconds_a_frame, [folder] * 2, ["", every], [[], present]))
                for _ in range(int(rounds))
            ]
            low, median, high = statistics.quantiles(100 * (on / off - 1) for off, on in pairs)
            base = statistics.median(off for off, _ in pairs)
            print(f"all outputs, {name}: {median:+.1f}% (quartiles {low:+.1f} and {high:+.1f}) on {base:.0f} µs")


if __name__ == "__main__":
    main(*sys.argv[1:])
