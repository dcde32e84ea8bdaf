//! Sockets and HTTP. `runtime/outputs/tests` has the tests that need a browser, a broker or promtool.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::{Value, json};

use crate::support::*;

const RAW: &str =
    "run --bundle bundle --json --source - --size 4x4 --format rgb --stall-ms 600000 --deadline-ms 600000";

fn events(socket: impl Read) -> impl Iterator<Item = Value> {
    BufReader::new(socket).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// Standard output has each event last, so the other outputs have had the verdict too.
fn judge(run: &mut Running, picture: Pic) -> Value {
    run.feed(&picture.rgb(1));
    run.wait_for("event", "verdict")
}

/// The status, and all that follows it.
fn ask(address: &str, request: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request}\r\n\r\n").unwrap();
    let answer = std::io::read_to_string(stream).unwrap();
    (answer[9..12].parse().unwrap(), answer)
}

fn get(address: &str, path: &str) -> (u16, String) {
    ask(address, &format!("GET {path} HTTP/1.1\r\nHost: {address}"))
}

fn serve(desk: &Desk) -> (Running, String) {
    let mut run = desk.start(&format!("{RAW} --live --http 0"));
    let address = run.logged("http://").replace('/', "");
    run.wait_for("event", "start");
    (run, address)
}

#[test]
fn a_client_gets_the_present_state_and_then_the_events() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{RAW} --live --socket events --tcp 0"));
    let address = run.logged("tcp://");
    assert!(address.starts_with("127.0.0.1:"));
    judge(&mut run, Pic::BLANK);
    judge(&mut run, Pic::CLEAR);
    let sockets: [Box<dyn Read>; 2] =
        [Box::new(UnixStream::connect(desk.path("events")).unwrap()), Box::new(TcpStream::connect(address).unwrap())];
    let mut clients = sockets.map(events);
    for client in &mut clients {
        let opening: Vec<_> = client.take(3).collect();
        assert_eq!(column(&opening, "event"), json!(["start", "health", "verdict"]));
        assert_eq!(json!([opening[1]["state"], opening[2]["frame"]]), json!(["ok", 1]));
    }
    judge(&mut run, Pic::numbered(2));
    run.interrupt();
    for client in clients {
        let rest: Vec<_> = client.collect();
        assert_eq!(column(&only("verdict", &rest), "frame"), json!([2]));
        assert_eq!(rest.last().unwrap()["state"], "ended");
    }
    assert_eq!(run.finish().0, Some(0));
    assert!(!desk.path("events").exists());
}

#[test]
fn a_stuck_client_holds_nobody_up_and_finds_no_backlog() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{RAW} --live --socket events"));
    run.wait_for("event", "start");
    let mut stuck = events(UnixStream::connect(desk.path("events")).unwrap());
    stuck.next();
    for serial in 0..200 {
        judge(&mut run, if serial == 100 { Pic::BLANK } else { Pic::numbered(serial) });
    }
    let caught_up: Vec<_> = stuck.take_while(|event| event["event"] != "verdict" || event["frame"] != 199).collect();
    assert!(caught_up.len() < 40, "a backlog of {} events", caught_up.len());
    assert!(caught_up.iter().any(|event| event["state"] == "blank"));
}

#[test]
fn a_client_misses_nothing_of_a_replay() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{RAW} --socket events"));
    run.wait_for("event", "start");
    let mut client = events(UnixStream::connect(desk.path("events")).unwrap());
    client.next();
    run.feed(&(0..1000).flat_map(|serial| Pic::numbered(serial).rgb(1)).collect::<Vec<_>>());
    run.end_input();
    std::thread::scope(|scope| {
        scope.spawn(|| run.events().count());
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(column(&only("verdict", &client.collect::<Vec<_>>()), "frame"), Value::from_iter(0..1000));
    });
}

#[test]
fn a_socket_takes_sixteen_clients_at_a_time() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{RAW} --socket events"));
    run.wait_for("event", "start");
    let connect = || {
        let mut client = events(UnixStream::connect(desk.path("events")).unwrap());
        client.next().map(|_| client)
    };
    let clients: Vec<_> = std::iter::from_fn(connect).take(20).collect();
    assert_eq!(clients.len(), 16);
    drop(clients);
    assert!((0..1000).any(|_| connect().is_some()));
}

#[test]
fn only_a_dead_socket_is_replaced() {
    let desk = Desk::calibrated();
    let run = "run --bundle bundle --source good/red --frames 1";
    let _alive = UnixListener::bind(desk.path("alive")).unwrap();
    desk.refuses(&format!("{run} --socket alive"), &["alive", "another program is listening"]);
    desk.refuses(&format!("{run} --socket labels.txt"), &["labels.txt", "a file is there"]);
    drop(UnixListener::bind(desk.path("dead")).unwrap());
    // A child that another test is starting may hold the socket for a moment.
    while UnixStream::connect(desk.path("dead")).is_ok() {}
    desk.ok(&format!("{run} --socket dead"));
}

#[test]
fn health_and_metrics_follow_the_camera() {
    let desk = Desk::calibrated();
    let (mut run, address) = serve(&desk);
    assert_eq!(get(&address, "/health").0, 503);
    for (picture, status, state, reliable) in [(Pic::CLEAR, 200, "ok", 1), (Pic::BLANK, 503, "blank", 0)] {
        judge(&mut run, picture);
        let (health, metrics) = (get(&address, "/health"), get(&address, "/metrics").1);
        assert!(health.0 == status && health.1.contains(&format!(r#""state":"{state}""#)), "{}", health.1);
        for line in [
            format!(r#"forewarn_reliable{{camera="stdin"}} {reliable}"#),
            format!(r#"forewarn_camera_state{{camera="stdin",state="{state}"}} 1"#),
            format!(r#"forewarn_warnings_total{{camera="stdin",reason="blank"}} {}"#, 1 - reliable),
            format!(r#"forewarn_stage_seconds_count{{camera="stdin",stage="task"}} {}"#, 2 - reliable),
        ] {
            assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
        }
    }
}

#[test]
fn requests_for_other_sites_and_bad_requests_are_refused() {
    let desk = Desk::calibrated();
    let (_run, address) = serve(&desk);
    let _idle: Vec<_> = (0..50).map(|_| TcpStream::connect(&address).unwrap()).collect();
    for (request, status) in [
        ("GET /state HTTP/1.1\r\nHost: localhost:9999", 200),
        ("GET /?x HTTP/1.1\r\nhost: [::1]:9999\r\nOrigin: http://[::1]:9999", 200),
        ("GET /state HTTP/1.1\r\nHost: other.test", 403),
        ("GET /state HTTP/1.1\r\nHost: localhost.other.test", 403),
        ("GET /state HTTP/1.1\r\nHost: 127.0.0.1.other.test:7470", 403),
        ("GET /state HTTP/1.1\r\nHost: localhost\r\nOrigin: http://other.test", 403),
        ("POST /state HTTP/1.1\r\nHost: localhost", 405),
        ("GET /../Cargo.toml HTTP/1.0", 404),
        ("\x16\x03\x01", 400),
        (&format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(40_000)), 431),
    ] {
        let (found, answer) = ask(&address, request);
        assert!(found == status && !answer.contains("Access-Control"), "{request:.80}: {answer}");
    }
    desk.refuses(&format!("run --bundle bundle --source good/red --http {address}"), &[&address, "another port"]);
}
