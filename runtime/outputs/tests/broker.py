import getpass
import json
import subprocess
import threading

from support import eventually, free_port

TOPIC, PASSWORD = "fleet/7", "pass word"


def run(command, folder):
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


class Broker:
    """Debian's mosquitto with a password, on a plain port and on one that needs TLS and a client's certificate."""

    def __init__(self, folder, spawn):
        self.folder, self.spawn, self.plain, self.tls = folder, spawn, free_port(), free_port()
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost"
        for name, options in [("ca", ""), ("stranger", ""), ("broker", leaf), ("board", leaf)]:
            run(f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {options}", folder)
        (folder / "users").write_text(f"board:{PASSWORD}\n")
        run("mosquitto_passwd -U users", folder)
        # As Notepad saves it.
        (folder / "password").write_text(f"\ufeff{PASSWORD}\r\n")
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file users\npersistence true\n"
            f"listener {self.plain} 127.0.0.1\nlistener {self.tls} 127.0.0.1\n"
            "cafile ca.pem\ncertfile broker.pem\nkeyfile broker.key\nrequire_certificate true\n"
        )
        self.login = ["-h", "127.0.0.1", "-p", str(self.plain), "-u", "board", "-P", PASSWORD, "-t", TOPIC]

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as errors:
            self.process = self.spawn(["mosquitto", "-c", "mosquitto.conf"], cwd=self.folder, stderr=errors)
        eventually(lambda: " running" in log.read_text())

    def subscribe(self):
        """A list that grows by each message."""
        messages, lines = [], self.spawn(["mosquitto_sub", *self.login], stdout=subprocess.PIPE).stdout
        threading.Thread(target=lambda: [messages.append(json.loads(line)) for line in lines], daemon=True).start()
        return messages

    def retained(self):
        found = subprocess.run(["mosquitto_sub", *self.login, "-C", "1", "-W", "2"], capture_output=True).stdout
        return json.loads(found) if found else None

    def table(self, **keys):
        usual = {"broker": f"mqtt://127.0.0.1:{self.plain}", "topic": TOPIC, "username": "board"}
        keys = usual | {"password_file": "password"} | keys
        return "[outputs.mqtt]\n" + "".join(f"{key} = '{value}'\n" for key, value in keys.items())

    def tls_table(self, host="localhost", ca_file="ca.pem"):
        return self.table(
            broker=f"mqtts://{host}:{self.tls}", ca_file=ca_file, cert_file="board.pem", key_file="board.key"
        )
