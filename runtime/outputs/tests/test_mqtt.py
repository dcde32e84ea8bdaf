import signal
import time

import pytest
from support import LABELS, eventually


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
