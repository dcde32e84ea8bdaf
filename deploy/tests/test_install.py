"""`forewarn deploy` against a mock board."""

import fcntl
import re
import shutil
import subprocess

import pytest
from mock_board import PASSWORD, Mock, configuration, write

OLD, NEW = ("old",) * 3, ("new",) * 3


@pytest.fixture(params=["system", "busybox"])
def bare(request, tmp_path):
    return Mock(tmp_path, request.param)


@pytest.fixture
def board(bare):
    bare.deploy(*bare.release("old"))
    assert bare.running() == OLD
    return bare


def test_a_first_install_takes_the_defaults_and_lasts(bare):
    bare.deploy(*bare.release("old")[:2])
    bare.reboot()
    assert bare.running() == ("old", "default", "default")
    assert bare.config.read_text() == configuration("default")
    assert bare.config.stat().st_mode & 0o777 == 0o640
    assert (bare.root / "usr/local/bin/forewarn").exists()


def test_a_first_install_needs_no_camera_but_must_start(bare):
    assert "did not start, so nothing is installed" in bare.deploy(*bare.release("dead"), status=1)
    bare.reboot()
    assert bare.running() is None
    assert "waits for its cameras" in bare.deploy(*bare.release("old", front="unplugged"))
    assert bare.running() == OLD


def test_a_rollback_undoes_the_last_change_however_often_it_was_deployed(board):
    assert "no previous release" in board.deploy("--rollback", status=1)
    for version in "between", "old", "new", "new":
        board.deploy(*board.release(version))
    assert len(list(board.root.glob("opt/forewarn/releases/*"))) == 2
    for expected in OLD, NEW:
        board.deploy("--rollback")
        board.reboot()
        assert board.running() == expected


@pytest.mark.parametrize(
    ("version", "cameras", "reason"),
    [
        ("dead", {}, "did not start"),
        ("blind", {}, "no fresh verdicts"),
        ("new", {"front": "unplugged", "rear": "plugged"}, "no fresh verdicts"),
        ("new", {"renamed": "unplugged"}, "no fresh verdicts"),
        ("invalid", {}, "fails `forewarn check`"),
    ],
)
def test_a_broken_upgrade_leaves_no_trace(board, version, cameras, reason):
    before = board.files()
    said = board.deploy(*board.release(version, **cameras), status=1)
    assert reason in said.splitlines()[-1] and "\033" not in said
    assert board.running() == OLD and board.files() == before


def test_only_cameras_that_worked_and_remain_must_work(bare):
    bare.deploy(*bare.release("old", front="plugged", rear="unplugged", gone="plugged"))
    bare.deploy(*bare.release("new", front="plugged", rear="unplugged", added="unplugged"))
    assert bare.running() == NEW


def test_edits_on_the_board_are_kept(board):
    write(board.config, configuration("edited"))
    write(board.config.with_name("broker.pem"), "put here by hand")
    new = board.release("new")
    board.deploy(*new[:2])
    assert board.running() == ("new", "edited", "old")
    board.deploy(*board.release("old"))
    assert board.running() == ("old", "edited", "old")
    assert "--replace-config" in board.deploy(*new, status=1)
    assert board.running() == ("old", "edited", "old")
    board.deploy(*new, "--replace-config")
    assert board.running() == NEW
    assert board.config.with_name("broker.pem").read_text() == "put here by hand"
    board.deploy("--rollback")
    assert board.running() == ("old", "edited", "old")


def test_a_link_left_on_the_old_release_fails_a_dry_run_but_no_rollback(board):
    current = board.root / "opt/forewarn/current"
    old = current.readlink()
    board.deploy(*board.release("new"))
    current.unlink()
    current.symlink_to(old)
    write(board.config, configuration("edited"))
    assert "cut short" in board.deploy(*board.release("next"), "--dry-run", status=1)
    board.deploy("--rollback")
    assert board.running() == ("old", "edited", "old")


def test_a_bundle_replaces_the_one_that_the_board_uses(board):
    package = board.release("new")[:2]
    for elsewhere in "/data/bundle", "/etc/forewarn/bundle", "../bundle", ".":
        write(board.config, configuration("edited", bundle=elsewhere))
        assert "cannot replace" in board.deploy(*package, "--bundle", "new/bundle", status=1)
    write(board.config, configuration("edited", bundle="./nets/mine/"))
    board.deploy(*package, "--bundle", "new/bundle")
    assert board.running() == ("new", "edited", "new")


def test_a_dry_run_checks_and_changes_nothing(bare):
    for _ in "before the first install", "after it":
        before, running = bare.files(), bare.running()
        assert "would install forewarn new" in bare.deploy(*bare.release("new"), "--dry-run")
        bare.deploy(*bare.release("invalid"), "--dry-run", status=1)
        assert bare.files() == before and bare.running() == running
        bare.deploy(*bare.release("old"))


def test_sudo_works_with_and_without_a_password(bare):
    bare.deploy(*bare.release("old"), USER_ID=1000)
    options = [*bare.release("new"), "--sudo-password-stdin"]
    assert "sudo refused" in bare.deploy(*options, stdin="wrong\n", status=1, USER_ID=1000, PASSWORD=PASSWORD)
    assert bare.running() == OLD
    said = bare.deploy(*options, stdin=f"{PASSWORD}\r\n", USER_ID=1000, PASSWORD=PASSWORD)
    assert bare.running() == NEW
    assert "secret" not in said + (bare.desk / "ssh-arguments").read_text()


def test_an_unfit_board_is_refused(bare):
    options = bare.release("old")
    assert "Linux armv7l" in bare.deploy(*options, status=1, MACHINE="armv7l")
    with (bare.root / "run/forewarn-deploy.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another deploy" in bare.deploy(*options, status=1)
    write(bare.config, "installed by hand")
    assert "in the way" in bare.deploy(*options, status=1)
    shutil.rmtree(bare.root / "run/systemd")
    assert "does not run systemd" in bare.deploy(*options, status=1)
    assert not (bare.root / "opt").exists()


def test_damage_is_noticed(board):
    options = board.release("new")
    assert "did not arrive whole" in board.deploy(*options, status=1, BYTES_SENT=3000)
    write(board.desk / "new/forewarn/defaults/bundle/bundle.toml", "changed")
    subprocess.run(["tar", "-czf", "package", "forewarn"], cwd=board.desk / "new", check=True)
    assert "package is damaged" in board.deploy(*options, status=1)
    write(board.desk / "new/package", "no archive")
    assert "cannot be unpacked" in board.deploy(*options, status=1)
    assert board.running() == OLD


def test_names_stay_text(bare):
    name = '-n $(touch pwned) `touch pwned`; "*" é'
    for version in "old", "new":
        options = bare.release(version)
        folder = bare.desk / version
        (folder / "bundle").rename(folder / name)
        write(folder / name / name, "")
        write(folder / "forewarn.toml", configuration(version, bundle=name, **{name: "plugged"}))
        bare.deploy(*options)
    assert bare.running() == NEW
    for host in "-oProxyCommand=touch", "pilot@-x", "board;touch pwned", "$(touch pwned)", "pilot@", "":
        bare.deploy(*options, to=host, status=2)
    assert not list(bare.desk.rglob("pwned"))


def test_a_cut_connection_changes_no_outcome(board):
    for lines in range(2, 8):
        board.deploy(*board.release("blind"), status=1, LINES_HEARD=lines)
        assert board.running() == OLD
    assert "connection was cut" in board.deploy(*board.release("new"), status=1, LINES_HEARD=2)
    assert board.running() == NEW


@pytest.mark.parametrize(
    ("tools", "version", "signal"),
    [("system", "new", "KILL"), ("busybox", "blind", "KILL"), ("system", "blind", "TERM")],
)
def test_a_cut_at_any_step_leaves_a_working_release(tmp_path, tools, version, signal):
    board = Mock(tmp_path, tools)
    for earlier in "first", "old":
        board.deploy(*board.release(earlier))
    upgrade, repair = board.release(version), board.release("repair")
    shutil.copytree(board.root, tmp_path / "saved", symlinks=True)
    board.deploy(*upgrade, status=None, CUT_AT=0)
    steps = (tmp_path / "steps").read_text().split()
    assert len(steps) > 30

    seen, stopped = set(), False
    for step in range(1, len(steps) + 1):
        shutil.rmtree(board.root)
        shutil.copytree(tmp_path / "saved", board.root, symlinks=True)
        board.deploy(*upgrade, status=None, CUT_AT=step, SIGNAL=signal)
        # KILL stands for a power cut. TERM, as when a login session is ended, leaves time to put things right.
        if signal == "KILL":
            board.reboot()
        seen.add(board.running())
        assert seen <= {OLD, NEW}, f"cut before step {step}, {steps[step - 1]}"
        write(board.config.with_name("edit"), "")
        if board.running() == NEW and board.config.read_text() == configuration("old"):
            said, stopped = board.deploy(*repair, status=1), True
            assert "cut short" in said
            old, new = re.findall(r"\S+/releases/\d+/etc", said)
            shutil.copy(f"{old}/edit", new)
        board.deploy(*repair)
        assert board.running() == ("repair",) * 3 and board.config.with_name("edit").exists()
    assert stopped == (version == "new")
    assert seen == ({OLD, NEW} if version == "new" else {OLD})
