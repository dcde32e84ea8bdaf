"""One life of the service on the virtual board. The tests run in order, and each leaves both cameras working."""

import json
import os
import queue
import subprocess
import threading
import time

import pytest
from mock_board import DEPLOY, seal, write
from PIL import Image
from virtual_board import PATIENCE, Board, wait_until

PACKAGE = DEPLOY.parent / "target/forewarn-aarch64.tar.gz"
CAMERAS = {"front": "/dev/v4l/by-id/vivid-000-vid-cap", "rear": "/dev/v4l/by-id/vivid-001-vid-cap"}
FRONT = CAMERAS["front"]
# An emulator is slow, and its host may be busy.
CONFIG = 'bundle = "bundle"\nthreads = 1\nnice = -1\n' + "".join(
    f'[[camera]]\nname = "{name}"\nsource = "{source}"\ndeadline_ms = 20000\nstall_ms = 3000\n'
    for name, source in CAMERAS.items()
)
SLOW_WATCHDOG = "/etc/systemd/system/forewarn.service.d/slow.conf"
# vivid draws a frame counter in a corner, without which the picture would be frozen. Dropping frames saves time.
LIVE = "loop_video=1,osd_text_mode=1,percentage_of_dropped_buffers=90"
STREAM_FAULTS = {"blank", "frozen", "late", "camera_lost", "invalid_output", "uncalibrated", "stale_calibration"}

PICTURE_UNIT = """[Service]
ExecStart=v4l2-ctl -d /dev/v4l/by-id/vivid-%i-vid-out --stream-out-mmap --stream-from /root/%i --stream-loop
StandardOutput=null
"""
# udev is held back until the cameras are set up, so that the service cannot open them before.
PLUG_IN = f"""#!/bin/sh -e
node() {{ echo /dev/$(grep -l $1 /sys/class/video4linux/*/name | cut -d/ -f5); }}
udevadm control --stop-exec-queue
modprobe vivid "$@"
for camera in 000:YUYV 001:NM12; do
  name=vivid-${{camera%:*}}-vid format=width=640,height=480,pixelformat=${{camera#*:}}
  v4l2-ctl -d $(node $name-cap) --set-dv-bt-timings index=0 --set-fmt-video $format -c {LIVE}
  v4l2-ctl -d $(node $name-out) --set-dv-bt-timings index=0 --set-fmt-video-out $format
done
udevadm control --start-exec-queue
udevadm settle
systemctl start picture@000 picture@001
"""


def cat_frames():
    """The demo's cat in the middle of a frame, for each camera: YUYV and NV12, BT.601 in the limited range."""
    frame = Image.new("RGB", (640, 480))
    frame.paste(Image.open(DEPLOY.parent / "runtime/cli/photos/cat.jpg").resize((480, 480)), (80, 0))
    y, u, v = frame.convert("YCbCr").split()
    luma = y.point(lambda level: 16 + level * 219 // 255).tobytes()
    u, v = (plane.point(lambda level: 16 + level * 224 // 255) for plane in (u, v))

    def chroma(height):
        return Image.merge("LA", [plane.resize((320, height)) for plane in (u, v)]).tobytes()

    yuyv = bytearray(2 * len(luma))
    yuyv[::2], yuyv[1::2] = luma, chroma(480)
    return {"000": bytes(yuyv), "001": luma + chroma(240)}


class Events:
    """What the service says from now on."""

    def __init__(self, board):
        script = "exec socat -u UNIX-CONNECT:/run/forewarn/events.sock,retry=1000,interval=0.2 -"
        self.reader = subprocess.Popen(board.ssh(script), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        self.lines, self.heard = queue.Queue(), []
        threading.Thread(target=lambda: [*map(self.lines.put, self.reader.stdout), self.lines.put(None)]).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.kill()
        self.reader.wait()

    def wait_for(self, condition=lambda _: True, **fields):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            line = self.lines.get(timeout=PATIENCE)
            assert line, f"the service stopped before {fields}"
            self.heard.append(event := json.loads(line))
            if fields.items() <= event.items() and condition(event):
                return event
        pytest.fail(f"no event with {fields}; the last were {self.heard[-8:]}")

    def sees_cat(self, camera, after=-1):
        """Waits for a sound verdict of "cat" on a frame captured after that time."""

        def is_sound(verdict):
            return verdict["captured_monotonic_us"] > after and not STREAM_FAULTS & {*verdict["reasons"]}

        return self.wait_for(is_sound, event="verdict", camera=camera, label="cat")

    def recovers_from(self, state, camera, cure=lambda: None):
        fault = self.wait_for(event="health", camera=camera, state=state)
        cure()
        self.sees_cat(camera, after=fault["monotonic_us"])


def see_cats(board):
    with Events(board) as events:
        for camera in CAMERAS:
            events.sees_cat(camera)


def deploy(board, user, *options, status=0, wait=PATIENCE):
    command = [os.environ["FOREWARN"], "deploy", f"{user}@board", "-F", board.ssh_config, "--wait", str(wait)]
    result = subprocess.run(
        [*command, "--sudo-password-stdin", *options],
        input="open sesame\n",
        cwd=board.folder,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=4 * PATIENCE,
    )
    print(result.stdout)
    assert result.returncode == status
    return result.stdout


def control(board, camera, setting):
    board.run(f"v4l2-ctl -d {CAMERAS[camera]} -c {setting}")


def process(board):
    return int(board.run("systemctl show --property MainPID --value forewarn"))


def release(board):
    """The release that runs, once that is known to be the one that /etc/forewarn shows."""
    binary, config = board.run(f"readlink -f /proc/{process(board)}/exe /etc/forewarn").split()
    assert binary.split("/")[:5] == config.split("/")[:5]
    return int(binary.split("/")[4])


def journal(board):
    return board.run("journalctl --unit forewarn --output cat --boot")


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    board = Board(tmp_path_factory.mktemp("board"))
    try:
        board.power_on()
        files = {f"/root/{name}": frame for name, frame in cat_frames().items()}
        files["/bin/plug-in"] = PLUG_IN.encode()
        files["/etc/systemd/system/picture@.service"] = PICTURE_UNIT.encode()
        files[SLOW_WATCHDOG] = b"[Service]\nWatchdogSec=120\n"
        for path, contents in files.items():
            board.run(f"mkdir -p $(dirname {path}); cat >{path}", contents)
        board.run("chmod +x /bin/plug-in; plug-in")
        write(board.folder / "forewarn.toml", CONFIG)
        (board.folder / "bundle").symlink_to(DEPLOY.parent / "models/bundles/cifar10")
        yield board
        print(journal(board))
    finally:
        board.cut_power()


@pytest.fixture
def events(board):
    """For faults that must not cost the service a restart."""
    before = process(board)
    with Events(board) as events:
        for camera in CAMERAS:
            events.sees_cat(camera)
        yield events
    assert process(board) == before


def test_a_sudo_user_deploys_and_both_cameras_see_the_cat(board):
    deploy(board, "pilot", "--package", PACKAGE, "--config", "forewarn.toml")
    see_cats(board)
    lines = board.run(f"/usr/local/bin/forewarn status --wait {PATIENCE}").splitlines()
    assert [line.split()[0] for line in lines] == list(CAMERAS)
    assert "deploy" in board.run("cat /usr/local/share/bash-completion/completions/forewarn")


def test_the_service_is_unprivileged_and_confined(board):
    pid = process(board)
    status = dict(line.split(":", 1) for line in board.run(f"cat /proc/{pid}/status").splitlines())
    assert "0" not in status["Uid"].split() and int(status["CapBnd"], 16) == 0 and int(status["NoNewPrivs"]) == 1
    assert board.attempt(f"touch /proc/{pid}/root/etc/probe").returncode != 0
    board.run("sudo -u forewarn touch /var/lib/forewarn/probe")
    assert "Unknown" not in journal(board) and "cat" not in journal(board).split()


@pytest.mark.parametrize(
    ("source", "user", "cause"),
    [
        (FRONT, "root", "busy"),
        (FRONT, "ops", "group"),
        ("/dev/v4l/by-id/vivid-000-meta-cap", "root", "metadata"),
        ("/dev/v4l/by-id/vivid-000-vid-out", "root", "captures no video"),
    ],
)
def test_a_device_that_cannot_serve_is_refused_with_the_cause(board, source, user, cause):
    result = board.attempt(f"sudo -u {user} /usr/local/bin/forewarn run --frames 1 --source {source}")
    assert result.returncode == 1 and cause in result.stderr.decode().splitlines()[-1]


def test_cameras_are_listed(board):
    listing = board.run("/usr/local/bin/forewarn cameras")
    assert all(source in listing for source in CAMERAS.values())


@pytest.mark.parametrize(
    ("fault", "state"),
    [
        ("percentage_of_dropped_buffers=100", "lost"),
        ("osd_text_mode=2", "frozen"),
        ("loop_video=0,test_pattern=5,osd_text_mode=2", "blank"),
    ],
)
def test_a_lasting_fault_is_named_and_spares_the_other_camera(board, events, fault, state):
    control(board, "front", fault)
    began = events.wait_for(event="health", camera="front", state=state)["monotonic_us"]
    events.sees_cat("rear", after=began)
    events.recovers_from(state, "front", cure=lambda: control(board, "front", LIVE))


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_buffer_flagged_as_an_error_is_passed_over(board, events, camera):
    control(board, camera, "inject_v4l2_buf_flag_error=1")
    seen = events.sees_cat(camera)
    events.sees_cat(camera, after=seen["captured_monotonic_us"] + 2_000_000)


@pytest.mark.parametrize(
    ("camera", "faults"),
    [
        ("front", ["inject_vidioc_qbuf_error"]),
        ("rear", ["disconnect"]),
        # The first of each pair strikes when the stream is started again.
        ("front", ["inject_vidioc_reqbufs_error", "inject_fatal_streaming_error"]),
        ("rear", ["inject_vidioc_streamon_error", "inject_fatal_streaming_error"]),
    ],
)
def test_capture_resumes_after_a_driver_error(board, events, camera, faults):
    # An error goes to whichever stream of the device comes first, so the picture's is stopped meanwhile.
    picture = f"picture@00{list(CAMERAS).index(camera)}"
    injections = [f"v4l2-ctl -d {CAMERAS[camera]} -c {fault}=1" for fault in faults]
    board.run("; ".join([f"systemctl stop {picture}", *injections]))
    lost = events.wait_for(lambda health: "no frame" not in health["detail"], camera=camera, state="lost")
    events.wait_for(lambda it: it["captured_monotonic_us"] > lost["monotonic_us"], event="verdict", camera=camera)
    board.run(f"systemctl start {picture}")
    events.sees_cat(camera)


def test_a_replugged_camera_is_followed_to_its_new_number(board, events):
    number = board.run(f"readlink {FRONT}; systemctl stop 'picture@*'")
    board.run("echo vivid.0 >/sys/bus/platform/drivers/vivid/unbind")
    lost = events.wait_for(event="health", camera="front", state="lost")
    wait_until(lambda: board.attempt("rmmod vivid").returncode == 0, "the service to let go of the driver")
    status = board.attempt("/usr/local/bin/forewarn status --wait 5")
    assert status.returncode == 1 and b"front  lost" in status.stdout
    assert board.run(f"plug-in vid_cap_nr=20,21 >/dev/null; readlink {FRONT}") != number
    for camera in CAMERAS:
        events.sees_cat(camera, after=lost["monotonic_us"])


def test_a_reload_keeps_the_process(board, events):
    board.run("systemctl reload forewarn")
    events.wait_for(event="start")
    events.sees_cat("front")


FREEZE_WORKERS = """
cd /sys/fs/cgroup/system.slice/forewarn.service
mkdir hung
echo threaded >hung/cgroup.type
for name in $(grep -l ^worker /proc/PID/task/*/comm); do basename "$(dirname "$name")" >hung/cgroup.threads; done
grep -q . hung/cgroup.threads
echo 1 >hung/cgroup.freeze
"""


def test_a_killed_daemon_and_a_hung_one_are_restarted(board):
    board.run(f"mv {SLOW_WATCHDOG} /root/slow.conf; systemctl daemon-reload")
    for harm in "kill -KILL PID", FREEZE_WORKERS:
        before = process(board)
        board.run(harm.replace("PID", str(before)))
        wait_until(lambda before=before: process(board) not in (0, before), "a new process")
        see_cats(board)
    assert "Watchdog timeout" in journal(board)
    board.run(f"mv /root/slow.conf {SLOW_WATCHDOG}")


def test_after_a_reboot_the_service_waits_for_its_cameras(board):
    boot = board.run("cat /proc/sys/kernel/random/boot_id")
    board.attempt("systemctl reboot")
    wait_until(lambda: board.attempt(f"grep -v {boot} /proc/sys/kernel/random/boot_id").returncode == 0, "a reboot")
    with Events(board) as events:
        events.recovers_from("lost", "front", cure=lambda: board.run("plug-in"))
    assert board.run("systemctl show --property NRestarts --value forewarn") == "0"


def test_an_upgrade_keeps_the_edited_configuration(board):
    board.run("echo '# edited' >>/etc/forewarn/forewarn.toml")
    subprocess.run(["tar", "-xzf", PACKAGE], cwd=board.folder, check=True)
    write(board.folder / "forewarn/NEWS", "A later release")
    seal(board.folder, board.folder / "later.tar.gz")
    deploy(board, "ops", "--package", "later.tar.gz")
    assert release(board) == 2
    assert board.run("cat /etc/forewarn/forewarn.toml") == f"{CONFIG}# edited"


def test_a_broken_upgrade_is_undone(board):
    write(board.folder / "broken.toml", CONFIG.replace("001-vid-cap", "002-vid-cap"))
    said = deploy(board, "root", "--package", PACKAGE, "--config", "broken.toml", "--replace-config", status=1, wait=20)
    assert "rear  lost" in said and "release 2 is back" in said
    assert release(board) == 2 and board.run("cat /etc/forewarn/forewarn.toml") == f"{CONFIG}# edited"
    see_cats(board)


def test_a_rollback_outlasts_a_power_cut(board):
    deploy(board, "pilot", "--rollback")
    board.cut_power()
    board.power_on()
    board.run("plug-in")
    see_cats(board)
    assert release(board) == 1
