"""A board in a folder. `forewarn deploy` and its scripts are real; ssh, sudo, systemd and the daemon are not."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

DEPLOY = Path(__file__).parents[1]
PASSWORD = 'it\'s $(touch pwned) \\ "secret" '

# Cameras work unless their source is "unplugged" or the binary's version says "blind".
BINARY = r"""#!/bin/sh
release=$(cat "$FOREWARN_ROOT/run/running" 2>/dev/null)
cameras() { grep -e "$1" "$release/etc/forewarn.toml" | sed -n "s/^name = '\(.*\)' # .*/\1/p"; }
working() { grep -q '^version=.*blind' "$release/forewarn" || cameras '# plugged'; }
case $1 in
  --version) echo "forewarn $version" ;;
  check) ! grep invalid "$3" ;;
  status)
    [ "$release" ] || exit 1
    case $* in
      *'--list all') cameras . ;;
      *'--list working') working || : ;;
      *--camera=*) for word; do case $word in --camera=*) working | grep -qFx -e "${word#*=}" || exit 1 ;; esac; done ;;
      *) [ "$(working)" = "$(cameras .)" ] ;;
    esac ;;
esac
"""

COMMANDS = {
    "uname": 'echo "Linux ${MACHINE:-aarch64}"',
    "id": 'echo "${USER_ID:-0}"',
    "sudo": """
        case $1 in
          -n) [ -z "${PASSWORD:-}" ] && shift ;;
          -S) IFS= read -r given && [ "$given" = "$PASSWORD" ] && shift 3 ;;
        esac && USER_ID=0 exec "$@"
    """,
    "systemctl": """
        cd "$FOREWARN_ROOT"
        case $* in
          daemon-reload) cp run/systemd/system/forewarn.service run/unit ||
            cp usr/local/lib/systemd/system/forewarn.service run/unit || rm run/unit ;;
          show*) grep ^ExecStart= run/unit ;;
          stop*) rm -f run/running ;;
          restart*) rm -f run/running
            release=$(sed -n 's/^WorkingDirectory=//p' run/unit)
            ! grep -q '^version=.*dead' "$release/forewarn" && echo "$release" >run/running ;;
          *is-active*) [ -e run/running ] ;;
          enable*) mkdir -p etc/systemd/system/multi-user.target.wants
            ln -s unit etc/systemd/system/multi-user.target.wants/forewarn.service ;;
          *) exit 1 ;;
        esac 2>/dev/null
    """,
    "journalctl": r"printf 'the journal \033[2J\n'",
    **dict.fromkeys(["chown", "modprobe", "sync", "useradd"], ":"),
}

# The board is a process group of its own. Before the step numbered $CUT_AT, all of it gets $SIGNAL.
STEP = """
    echo "${0##*/}" >>"$DESK/steps"
    [ "$(wc -l <"$DESK/steps")" != "$CUT_AT" ] || kill -"$SIGNAL" 0
    PATH=${PATH#*:} exec "${0##*/}" "$@"
"""
STEPS = ["cp", "ln", "mv", "rm", "sync", "systemctl", "tar"]

SSH = """
    printf '%s\\n' "$@" >"$DESK/ssh-arguments"
    for command; do :; done
    board() { setsid --wait env PATH="$BOARD_PATH" sh -c "$command"; }
    if [ "${LINES_HEARD:-}" ]; then board | sed -u "${LINES_HEARD}q"; exit 255; fi
    if [ "${BYTES_SENT:-}" ]; then head -c "$BYTES_SENT" | board; else board; fi
"""


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def seal(folder, package):
    """Makes a package of `folder`/forewarn."""
    release = folder / "forewarn"
    files = [path for path in sorted(release.rglob("*")) if path.is_file() and path.name != "SHA256SUMS"]
    sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(release)}\n" for path in files]
    write(release / "SHA256SUMS", "".join(sums))
    subprocess.run(["tar", "-I", "gzip --fast", "-cf", package, "-C", folder, "forewarn"], check=True)


def configuration(note="", bundle="bundle", **cameras):
    tables = [
        f"[[camera]]\nname = '{name}' # {state}\nsource = '/dev/{index}'\n"
        for index, (name, state) in enumerate((cameras or {"front": "plugged"}).items())
    ]
    return f"# {note}\nbundle = '{bundle}'\n" + "".join(tables)


class Mock:
    def __init__(self, desk: Path, tools: str):
        self.desk, self.root = desk, desk / "root"
        self.config = self.root / "etc/forewarn/forewarn.toml"
        for folder in "run/systemd/system", "var/tmp", "tmp":
            (self.root / folder).mkdir(parents=True)
        for folder, scripts in {"laptop": {"ssh": SSH}, "fake": COMMANDS, "step": dict.fromkeys(STEPS, STEP)}.items():
            for name, script in scripts.items():
                write(desk / folder / name, f"#!/bin/sh\n{script}\n", 0o755)
        (desk / "tools").mkdir()
        if tools == "busybox":
            subprocess.run(["busybox", "--install", "-s", desk / "tools"], check=True)
        self.path = f"{desk}/fake:{desk}/tools:/usr/bin:/bin"
        self.environment = {
            "PATH": f"{desk}/laptop:{os.environ['PATH']}",
            "BOARD_PATH": self.path,
            "DESK": str(desk),
            "FOREWARN_ROOT": str(self.root),
            "TMPDIR": str(self.root / "tmp"),
        }

    def release(self, version, **cameras):
        """The options that deploy a binary, a configuration and a bundle, all marked with `version`."""
        folder = self.desk / version
        write(folder / "forewarn/forewarn", BINARY.replace("\n", f"\nversion={version}\n", 1), 0o755)
        write(folder / "forewarn/forewarn.service", (DEPLOY / "forewarn.service").read_text())
        write(folder / "forewarn/defaults/forewarn.toml", configuration("default"))
        write(folder / "forewarn/defaults/bundle/bundle.toml", "default")
        write(folder / "forewarn.toml", configuration(version, **cameras))
        write(folder / "bundle/bundle.toml", version)
        seal(folder, folder / "package")
        return ["--package", folder / "package", "--config", folder / "forewarn.toml"]

    def deploy(self, *options, status=0, to="pilot@board", stdin="", **environment):
        if "CUT_AT" in environment:
            write(self.desk / "steps", "")
            environment["BOARD_PATH"] = f"{self.desk}/step:{self.path}"
        result = subprocess.run(
            [os.environ["FOREWARN"], "deploy", *options, "--", to],
            env=self.environment | {name: str(value) for name, value in environment.items()},
            cwd=self.desk,
            input=stdin,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
        )
        assert status in (None, result.returncode), result.stdout
        return result.stdout

    def reboot(self):
        shutil.rmtree(self.root / "run")
        (self.root / "run/systemd/system").mkdir(parents=True)
        if (self.root / "etc/systemd/system/multi-user.target.wants/forewarn.service").is_symlink():
            subprocess.run(
                ["sh", "-c", "systemctl daemon-reload; systemctl restart forewarn"],
                env=self.environment | {"PATH": self.path},
                check=True,
            )

    def running(self):
        """The marks on the service's binary, configuration and bundle."""
        if not (self.root / "run/running").exists():
            return None
        release = Path((self.root / "run/running").read_text().strip())
        config = (release / "etc/forewarn.toml").read_text()
        bundle = release / "etc" / re.search("^bundle = '(.*)'", config, re.MULTILINE)[1] / "bundle.toml"
        return re.search("version=(.*)", (release / "forewarn").read_text())[1], config.split()[1], bundle.read_text()

    def files(self):
        paths = [path for path in self.root.rglob("*") if not path.is_relative_to(self.root / "run")]
        return {path: path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes() for path in paths}
