import getpass
import json
import signal
import subprocess
import threading
import time

import pytest
from support import LABELS, eventually, free_port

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


@pytest.fixture
def broker(tmp_path, spawn):
    return Broker(tmp_path, spawn)


def newest(messages, **wanted):
    return eventually(lambda: messages and (last := messages[-1]).items() >= wanted.items() and last)


def test_the_state_is_published_over_tls_and_a_dead_board_reads_as_unreliable(broker, daemon):
    broker.start()
    daemon.configure(broker.tls_table())
    messages = broker.subscribe()
    [camera] = newest(messages, online=True, reliable=True)["cameras"]
    assert (camera["camera"], camera["label"], camera["state"]) == ("front", LABELS[0], "ok")
    daemon.noise = 204
    eventually(lambda: "input_degraded" in newest(messages, reliable=False)["cameras"][0]["reasons"])
    daemon.noise = 0

    # A stopped process keeps its connection open, as a board without power does.
    for stop in (signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM):
        newest(messages, reliable=True)
        daemon.process.send_signal(stop)
        assert (
            newest(messages, online=False) == broker.retained() == {"online": False, "reliable": False, "cameras": []}
        )
        daemon.restart()


def test_it_waits_for_the_broker_and_outlives_its_restart(broker, daemon):
    daemon.configure(broker.table())
    daemon.logged("MQTT broker .* trying again")
    eventually(lambda: "front  reliable" in (daemon.folder / "out").read_text())
    broker.start()
    newest(broker.subscribe(), reliable=True)

    broker.process.kill()
    broker.process.wait()
    daemon.noise = 204
    eventually(lambda: "input degraded" in (daemon.folder / "out").read_text())
    broker.start()
    messages = broker.subscribe()
    eventually(lambda: len(messages) >= 3)
    assert not any(message["reliable"] for message in messages), "nothing was queued"


def test_a_broker_that_restarts_from_its_disk_has_no_old_verdict(broker, daemon):
    broker.start()
    daemon.configure(broker.table())
    newest(broker.subscribe(), reliable=True)
    broker.process.send_signal(signal.SIGUSR1)
    eventually(lambda: (broker.folder / "mosquitto.db").exists())
    for process in (broker.process, daemon.process):
        process.kill()
        process.wait()
    time.sleep(4)
    broker.start()
    assert not (broker.retained() or {}).get("reliable")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (lambda broker: broker.table(password_file="ca.pem"), "NotAuthorized"),
        (lambda broker: broker.tls_table(ca_file="stranger.pem"), "UnknownIssuer"),
        (lambda broker: broker.tls_table(host="127.0.0.1"), "not valid for name"),
    ],
)
def test_a_wrong_password_or_certificate_is_logged_and_nothing_is_published(broker, daemon, table, cause):
    broker.start()
    daemon.configure(table(broker))
    daemon.logged(cause)
    assert broker.retained() is None and daemon.process.poll() is None
