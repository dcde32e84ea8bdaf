import contextlib
import itertools
import os
import re
import socket
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
FOREWARN = os.environ.get("FOREWARN", str(ROOT / "target/release/forewarn"))
LABELS = ['<img src=x onerror="document.title=1">', "green", "blue"]
AWKWARD_NAME = '<b>"a\\ #+\nb'
PATIENCE_S = 60


def picture(noise=0, colour=0, strength=250, serial=0):
    """4 by 4. SensorNet reads the first row, the classifiers the next two, and none the last."""
    pixel = [strength if channel == colour else 1 for channel in range(3)]
    return bytes(4 * [noise, 0, 0] + 8 * pixel + 4 * [serial % 256, 0, 0])


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Daemon:
    """Its camera shows a clear picture 20 times a second, until `noise` or `is_stalled` is set."""

    def __init__(self, bundle, folder, spawn):
        self.bundle, self.folder, self.spawn = bundle, folder, spawn
        self.noise, self.is_stalled = 0, False

    def start(self, *options, name="front", within=()):
        os.mkfifo(self.folder / name)
        video = ["--live", "--size=4x4", "--format=rgb", "--stall-ms=1000", "--deadline-ms=1000"]
        self._run(name, [*within, FOREWARN, "run", f"--bundle={self.bundle}", f"--source={name}", *video, *options])

    def configure(self, outputs):
        os.mkfifo(self.folder / "front")
        camera = "name='front', source='front', live=true, size='4x4', format='rgb', stall_ms=1000, deadline_ms=1000"
        (self.folder / "forewarn.toml").write_text(f"bundle = '{self.bundle}'\ncamera = [{{ {camera} }}]\n{outputs}")
        self._run("front", [FOREWARN, "run", f"--config={self.folder}/forewarn.toml"])

    def restart(self):
        self.process.kill()
        self.process.wait()
        self._run(*self._last)

    def logged(self, pattern):
        return eventually(lambda: re.search(pattern, (self.folder / "log").read_text()))[0]

    def _run(self, name, command):
        self._last = name, command
        with (self.folder / "out").open("w") as out, (self.folder / "log").open("w") as log:
            self.process = self.spawn(command, cwd=self.folder, stdout=out, stderr=log)
        threading.Thread(target=self._film, args=[self.folder / name, self.process], daemon=True).start()

    def _film(self, path, process):
        with contextlib.suppress(BrokenPipeError), path.open("wb", buffering=0) as fifo:
            for serial in itertools.takewhile(lambda _: process.poll() is None, itertools.count()):
                fifo.write(b"" if self.is_stalled else picture(self.noise, serial=serial))
                time.sleep(0.05)
