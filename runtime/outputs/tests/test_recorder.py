import json
import os
import subprocess
from pathlib import Path

import pytest
from support import FOREWARN, PATIENCE_S, eventually


def verdicts(text):
    events = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    return [(it["label"], it["sensor_uncertainty"], it["confidence"]) for it in events if it["event"] == "verdict"]


def recorded(folder):
    return [verdict for path in sorted(folder.glob("*.jsonl")) for verdict in verdicts(path.read_text())]


def test_a_recording_under_way_survives_the_daemon(daemon):
    daemon.noise = 204
    daemon.start("--flight-recorder=flight")
    eventually(lambda: len(recorded(daemon.folder / "flight")) > 20)
    daemon.process.kill()
    daemon.process.wait()
    [path] = (daemon.folder / "flight").iterdir()
    replay = [FOREWARN, "run", "--json", f"--bundle={daemon.bundle}", f"--source={path}"]
    assert verdicts(subprocess.check_output(replay, text=True)) == recorded(path.parent)


def test_the_last_frames_are_kept_when_the_reader_of_the_events_dies(daemon):
    os.mkfifo(daemon.folder / "pipe")
    daemon.noise = 204
    daemon.start("--json", "--flight-recorder=flight", within=["sh", "-c", 'exec "$0" "$@" > pipe'])
    with (daemon.folder / "pipe").open() as pipe:
        seen = next(filter(None, map(verdicts, pipe)))
    daemon.process.wait(PATIENCE_S)
    assert recorded(daemon.folder / "flight")[:1] == seen


def test_a_full_disk_stops_only_the_recording_and_only_while_it_is_full(daemon):
    (daemon.folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*private, mount], cwd=daemon.folder).returncode:
        pytest.skip("this system lets no user mount a small disk")
    daemon.noise = 204
    fill = f'{mount} && head -c 1048576 /dev/zero > disk/filler && exec "$0" "$@"'
    daemon.start("--json", "--flight-recorder=disk/flight", within=[*private, fill])
    daemon.logged("frames go unrecorded: the disk is nearly full")
    disk, so_far = Path(f"/proc/{daemon.process.pid}/cwd/disk"), len(verdicts((daemon.folder / "out").read_text()))
    eventually(lambda: len(verdicts((daemon.folder / "out").read_text())) > so_far + 20)
    assert not list((disk / "flight").iterdir())
    (disk / "filler").unlink()
    daemon.logged("recording again")
    assert recorded(disk / "flight")
