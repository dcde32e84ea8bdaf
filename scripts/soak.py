"""Runs the daemon through faults and reloads, and checks that no frame of a pipe is lost and memory stays flat.

A pipe is replayed beside a live camera that keeps failing. Then a live source runs ten times too fast for a consumer
that has stopped reading. Growth is judged by `RssAnon`, since the kernel maps and drops the program's own pages as it
likes. The limit is on all that is resident.
"""

import argparse
import hashlib
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FRAME_BYTES = 32 * 32 * 3
FPS = 25
WARM_UP = 1000
LIMIT_MIB = 32.0


def camera(name: str, source: str, more: str = "") -> str:
    return f"[[camera]]\nname = '{name}'\nsource = '{source}'\nsize = '32x32'\nformat = 'rgb'\nfps = {FPS}\n{more}\n"


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {complaint}")


class Daemon:
    def __init__(self, binary: Path, folder: Path, cameras: str) -> None:
        self.folder, self.text = folder, f"bundle = 'bundle'\noutputs.socket.path = 'events.sock'\n{cameras}"
        self.configure(self.text)
        with (folder / "log").open("w") as log:
            command = [str(binary), "run", "--config", str(folder / "forewarn.toml"), "--json"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        assert self.process.stdin and self.process.stdout
        self.input = self.process.stdin
        self.events: Iterator[dict[str, Any]] = map(json.loads, self.process.stdout)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def configure(self, text: str) -> None:
        (self.folder / "next.toml").write_text(text)
        (self.folder / "next.toml").replace(self.folder / "forewarn.toml")

    def reload(self, text: str) -> bool:
        """Waits for the outcome, and says whether the file was taken."""
        log = self.folder / "log"
        before = log.stat().st_size
        self.configure(text)
        self.process.send_signal(signal.SIGHUP)
        while b"reloaded" not in (news := log.read_bytes()[before:]):
            require(self.process.poll() is None, "a reload ended the daemon")
            time.sleep(0.02)
        return b"not reloaded" not in news

    def memory(self, field: str = "RssAnon") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def check_memory(self, first: float, last: float, tolerance: float) -> None:
        resident, peak = self.memory("VmRSS"), self.memory("VmHWM")
        print(f"  heap and stacks: {first:.2f} MiB at first, {last:.2f} at the end")
        print(f"  all that is resident: {resident:.1f} MiB at the end, {peak:.1f} at most")
        require(last <= first + tolerance and resident <= LIMIT_MIB, "memory grew")

    def stop(self) -> None:
        start = time.monotonic()
        self.process.terminate()
        require(self.process.wait(10) == 0, "SIGTERM gave a bad status")
        print(f"  SIGTERM took {time.monotonic() - start:.2f} s")


def scenes() -> Iterator[bytes]:
    """Noise, which in each thousand frames goes black for ten and freezes for twenty."""
    dice = random.Random(1)
    while True:
        yield from (dice.randbytes(FRAME_BYTES) for _ in range(970))
        yield from [bytes(FRAME_BYTES)] * 10 + [dice.randbytes(FRAME_BYTES)] * 20


def misbehave(folder: Path, done: Event) -> None:
    """A live camera's producer that stalls, dies in mid-frame and starts again, and clients that never read."""
    for life in itertools.count():
        if done.is_set():
            return
        with (
            suppress(BrokenPipeError),
            (folder / "flaky").open("wb", buffering=0) as fifo,
            socket.socket(socket.AF_UNIX) as client,
        ):
            if life % 20 == 0:  # Such a client holds up the replay.
                client.connect(str(folder / "events.sock"))
            for pause in [1 / FPS] * 10 + [0.3]:
                fifo.write(os.urandom(FRAME_BYTES))
                time.sleep(pause)
            fifo.write(bytes(FRAME_BYTES // 2))
        time.sleep(0.2)


def make_other_bundles(folder: Path) -> None:
    """`damaged`, and `other`, whose networks gain a doc string so that they have to be loaded anew."""
    (shutil.copytree(folder / "bundle", folder / "damaged") / "task.onnx").write_bytes(b"damaged")
    manifest = shutil.copytree(folder / "bundle", folder / "other") / "bundle.toml"
    for network in manifest.parent.glob("*.onnx"):
        old = network.read_bytes()
        network.write_bytes(new := old + b"\x32\x05other")
        old_sum, new_sum = (hashlib.sha256(contents).hexdigest() for contents in (old, new))
        manifest.write_text(manifest.read_text().replace(old_sum, new_sum))


def replay(binary: Path, folder: Path, frames: int, reloads: int, tolerance: float) -> None:
    print(f"A pipe of {frames} frames beside a failing camera")
    os.mkfifo(folder / "flaky")
    make_other_bundles(folder)
    with Daemon(binary, folder, camera("flaky", "flaky", "live = true") + camera("pipe", "-")) as daemon:
        counts, states, done, source = Counter[str](), Counter[str](), Event(), scenes()

        def play(count: int) -> None:
            def write() -> None:
                daemon.input.writelines(next(source) for _ in range(count))
                daemon.input.flush()

            end = counts["verdict"] + count
            Thread(target=write, daemon=True).start()
            for event in daemon.events:
                if (kind := event["event"]) == "health":
                    states[f"{event['camera']} {event['state']}"] += 1
                elif event.get("camera") == "pipe":
                    require(event["frame"] == counts[kind], f"{kind} {counts[kind]} is missing")
                    counts[kind] += 1
                    if counts["verdict"] == end:
                        return
            require(False, f"the daemon ended: {(folder / 'log').read_text()}")

        def resting_memory() -> float:
            time.sleep(1.5)
            return daemon.memory()

        require(next(daemon.events)["event"] == "start", "no start event")
        Thread(target=misbehave, args=(folder, done), daemon=True).start()
        play(WARM_UP)
        first = resting_memory()
        changes = [
            (daemon.text + "thresholds.min_confidence = 0.9", True),
            (daemon.text + "bundle = 'damaged'", False),
            (daemon.text.replace("'bundle'", "'other'"), True),
            (daemon.text + "no TOML", False),
        ]
        for turn in range(reloads):
            text, is_sound = changes[turn % len(changes)]
            outcome: list[bool] = []
            reloading = Thread(target=lambda to, text: to.append(daemon.reload(text)), args=(outcome, text))
            reloading.start()
            play((frames - counts["verdict"]) // (reloads - turn))
            reloading.join()
            require(outcome == [is_sound], f"reload {turn} had the wrong outcome")
        last = resting_memory()
        done.set()
        print(f"  {counts['verdict']} verdicts in order, {reloads} reloads of which half were refused")
        print(f"  health events: {dict(sorted(states.items()))}")
        require(counts == {"early": frames, "verdict": frames}, f"frames were lost: {counts}")
        require({"pipe blank", "pipe frozen", "flaky lost"} <= states.keys(), "a fault went unreported")
        daemon.check_memory(first, last, tolerance)
        daemon.stop()


def flood(binary: Path, folder: Path, seconds: float, tolerance: float) -> None:
    print(f"A live source ten times too fast, for {seconds:g} s with no reader")
    with Daemon(binary, folder, camera("fast", "-", "live = true")) as daemon:

        def pour(seconds: float) -> float:
            start = time.monotonic()
            for frame in range(round(10 * FPS * seconds)):
                time.sleep(max(0, start + frame / (10 * FPS) - time.monotonic()))
                daemon.input.write(os.urandom(FRAME_BYTES))
                daemon.input.flush()
            return daemon.memory()

        next(daemon.events)
        first, last = pour(2), pour(seconds)
        time.sleep(1)
        silent_since = time.monotonic() * 1e6
        backlog = []
        for event in daemon.events:
            if event["event"] == "health" and event["monotonic_us"] > silent_since:
                break
            backlog.append(event)
        print(f"  a backlog of {len(backlog)} events, then `{event['state']}` with {event['dropped']} dropped")
        require(len(backlog) < 30 and event["state"] == "lost", "the reader did not get the newest state")
        daemon.check_memory(first, last, tolerance)
        daemon.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/forewarn")
    parser.add_argument("--bundle", type=Path, default=ROOT / "runtime/pipeline/tests/format1", help="a calibrated one")
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--reloads", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=60, help="of the source that is too fast")
    parser.add_argument("--tolerance", type=float, default=1, help="MiB by which holes in the heap may grow")
    args = parser.parse_args()
    require(
        args.frames >= WARM_UP + args.reloads > WARM_UP, f"it takes a reload, and {WARM_UP} frames more than reloads"
    )
    with TemporaryDirectory() as name:
        shutil.copytree(args.bundle, Path(name) / "bundle")
        replay(args.binary, Path(name), args.frames, args.reloads, args.tolerance)
        flood(args.binary, Path(name), args.seconds, args.tolerance)


if __name__ == "__main__":
    main()
