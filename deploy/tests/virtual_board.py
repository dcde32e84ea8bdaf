"""An emulated Cortex-A53 that boots the image of deploy/board/make-image, and is reachable on loopback alone."""

import os
import socket
import subprocess
import time
from pathlib import Path

# Seconds. Only a failure waits this long.
PATIENCE = 240


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return result


class Board:
    def __init__(self, folder: Path):
        self.folder, self.ssh_config, self.emulator = folder, folder / "ssh_config", None
        self.image = Path(os.environ["BOARD_IMAGE"])
        subprocess.run(["cp", "--sparse=always", self.image / "disk", folder], check=True)
        for key in "host", "login":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"board {(folder / 'host.pub').read_text()}")

    def power_on(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.ssh_config.write_text(f"""
            HostName 127.0.0.1
            Port {port}
            HostKeyAlias board
            UserKnownHostsFile {self.folder}/known_hosts
            GlobalKnownHostsFile none
            StrictHostKeyChecking yes
            IdentityFile {self.folder}/login
            IdentityAgent none
            BatchMode yes
            ConnectTimeout 30
        """)
        options = f"""
            -M virt -cpu cortex-a53 -smp 2 -m 768 -nodefaults -display none -serial file:console
            -drive file=disk,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci
            -device virtio-net-pci,netdev=net,romfile= -netdev user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22
            -fw_cfg opt/keys/host,file=host -fw_cfg opt/keys/login,file=login.pub
        """
        boot = ["-kernel", self.image / "kernel", "-initrd", self.image / "initrd"]
        boot += ["-append", "quiet net.ifnames=0 cryptomgr.notests audit=0"]
        self.emulator = subprocess.Popen(["qemu-system-aarch64", *options.split(), *boot], cwd=self.folder)
        wait_until(self.answers, "the board to boot")

    def answers(self):
        assert self.emulator.poll() is None, "the emulator has ended"
        return self.attempt("true").returncode == 0

    def cut_power(self):
        self.emulator.kill()
        self.emulator.wait()

    def ssh(self, script):
        """The command that runs `script` as root. Such commands share a connection, since making one is slow."""
        shared = ["-o", "ControlMaster=auto", "-o", f"ControlPath={self.folder}/shared", "-o", "ControlPersist=yes"]
        return ["ssh", "-F", self.ssh_config, *shared, "root@board", script]

    def attempt(self, script, stdin=b""):
        return subprocess.run(self.ssh(script), input=stdin, capture_output=True, timeout=PATIENCE)

    def run(self, script, stdin=b""):
        result = self.attempt(f"set -e; {script}", stdin)
        assert result.returncode == 0, f"{script}: {(result.stdout + result.stderr).decode()}"
        return result.stdout.decode().strip()
