//! Signals, the service manager, and cameras side by side. No test here needs anything to happen in time.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use assert_cmd::prelude::*;
use serde_json::{Value, json};

use crate::networks::Net;
use crate::support::*;

const RUN: &str = "run --config forewarn.toml --json";
const CAMERA: &str = "[[camera]]\nname = 'front'\nsource = '-'\nsize = '4x4'\nformat = 'rgb'\n";
const PATIENTLY_LIVE: &str = "live = true\ndeadline_ms = 600_000\nstall_ms = 600_000\n";

fn configure(desk: &Desk, rest: &str) {
    desk.write("forewarn.toml", format!("bundle = 'bundle'\n{rest}"));
}

fn verdict_on(picture: Pic, run: &mut Running) -> Value {
    run.feed(&picture.rgb(1));
    run.wait_for("event", "verdict")
}

/// Stands in for systemd.
struct Manager(UnixDatagram);

impl Manager {
    fn start(desk: &Desk) -> (Self, Running) {
        let socket = UnixDatagram::bind(desk.path("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut command = desk.command(RUN);
        (Self(socket), Running::new(command.env("NOTIFY_SOCKET", desk.path("notify")).env("WATCHDOG_USEC", "2000000")))
    }

    fn messages(&self) -> impl Iterator<Item = String> {
        std::iter::from_fn(|| {
            let mut bytes = [0; 4096];
            // Under QEMU, the end of another test's child interrupts the wait.
            loop {
                match self.0.recv(&mut bytes) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    result => return result.ok().map(|length| String::from_utf8_lossy(&bytes[..length]).into()),
                }
            }
        })
    }

    /// The next message that is not for the watchdog.
    fn news(&self) -> String {
        self.messages().find(|message| message != "WATCHDOG=1").unwrap()
    }
}

#[test]
fn a_hangup_swaps_bundle_and_thresholds_between_frames() {
    let desk = Desk::calibrated();
    configure(&desk, CAMERA);
    let mut run = desk.start(RUN);
    let noisy = |serial| Pic { noise: 51, ..Pic::numbered(serial) };
    let first = verdict_on(noisy(0), &mut run);
    assert_eq!(json!([first["label"], first["reliable"]]), json!(["red", true]));

    configure(&desk, &format!("{CAMERA}thresholds.max_sensor_uncertainty = 0.125"));
    run.signal("HUP");
    let start = run.wait_for("event", "start");
    assert_eq!(json!([start["reloads"], start["thresholds"]["max_sensor_uncertainty"]]), json!([1, 0.125]));
    assert_eq!(verdict_on(noisy(1), &mut run)["reasons"], json!(["input_degraded"]));

    desk.write("labels.txt", "rot\ngrün\nblau");
    desk.ok(BUNDLE);
    configure(&desk, &CAMERA.replace("rgb", "bgr"));
    run.signal("HUP");
    let (start, last) = (run.wait_for("event", "start"), verdict_on(noisy(2), &mut run));
    assert_eq!(json!([last["frame"], last["label"], last["bundle"]]), json!([2, "rot", start["bundle"]]));
    assert!(last["bundle"] != first["bundle"] && last["model_uncertainty"].is_null());
    assert_eq!(run.logged("the change to"), " the cameras or their sources needs a restart");

    desk.write("task.onnx", Net::modelnet().encode());
    desk.ok(BUNDLE);
    run.signal("HUP");
    run.wait_for("event", "start");
    assert_eq!(verdict_on(Pic { model: [1, 1, 250], ..noisy(3) }, &mut run)["label"], "blau");
}

#[test]
fn a_bad_bundle_or_file_leaves_the_old_running() {
    let desk = Desk::calibrated();
    configure(&desk, CAMERA);
    let (manager, mut run) = Manager::start(&desk);
    assert_eq!(manager.messages().next().unwrap(), "READY=1");
    for (serial, file, cause) in [(0, "bundle/modelnet.onnx", "checksum"), (1, "forewarn.toml", "line 1")] {
        desk.write(file, "spoilt");
        run.signal("HUP");
        assert!(run.logged("not reloaded").contains(cause) && manager.news().starts_with("RELOADING=1\n"));
        assert!(manager.news().starts_with("READY=1\nSTATUS=not reloaded"));
        assert_eq!(verdict_on(Pic::numbered(serial), &mut run)["reliable"], true);
    }
    run.signal("TERM");
    assert_eq!((manager.news().as_str(), run.finish().0), ("STOPPING=1", Some(0)));
}

#[test]
fn a_missing_camera_is_waited_for_and_the_watchdog_is_fed() {
    let desk = Desk::calibrated();
    configure(&desk, &format!("{}{PATIENTLY_LIVE}", CAMERA.replace("'-'", "'frames'")));
    let (manager, mut run) = Manager::start(&desk);
    assert!(run.wait_for("state", "lost")["detail"].as_str().unwrap().contains("frames: No such file"));
    assert_eq!(manager.messages().skip(1).take(5).collect::<Vec<_>>(), ["WATCHDOG=1"; 5]);

    Command::new("mkfifo").arg(desk.path("frames")).assert().success();
    let mut fifo = fs::File::create(desk.path("frames")).unwrap();
    std::io::Write::write_all(&mut fifo, &Pic::CLEAR.rgb(1)).unwrap();
    assert_eq!(run.wait_for("event", "verdict")["label"], "red");
}

#[test]
fn a_hung_worker_starves_the_watchdog_but_no_other_camera_and_cannot_prevent_a_stop() {
    let desk = Desk::calibrated();
    desk.pictures("disk", [Pic::CLEAR; 200]);
    configure(&desk, &format!("threads = 1\n{CAMERA}{PATIENTLY_LIVE}[[camera]]\nname = 'hung'\nsource = 'disk'"));
    let (manager, mut run) = Manager::start(&desk);
    // While its events go unread, the replay stays far from its last picture, whose opening will never end.
    assert_eq!(manager.news(), "READY=1");
    fs::remove_file(desk.path("disk/0199.ppm")).unwrap();
    Command::new("mkfifo").arg(desk.path("disk/0199.ppm")).assert().success();
    // The only worker takes pictures in turn, so it may hang before the one before is classified.
    run.events().find(|event| event["event"] == "early" && event["frame"] == 198).unwrap();

    run.logged("the watchdog is not fed");
    manager.0.set_nonblocking(true).unwrap();
    manager.messages().for_each(drop);
    run.feed(&Pic::CLEAR.rgb(1));
    let is_fronts = |event: &Value| event["camera"] == "front";
    assert!(run.events().filter(is_fronts).take(20).any(|event| event["reliable"] == true));
    assert_eq!(run.events().filter(|event| is_fronts(event) && event["event"] == "health").take(2).count(), 2);
    assert!(manager.messages().all(|message| message != "WATCHDOG=1"));

    run.signal("TERM");
    assert!(run.events().all(|event| event["frame"] != 199));
    assert_eq!(run.finish().0, Some(0));
}

#[test]
fn threads_are_pinned_and_given_their_priority() {
    let desk = Desk::calibrated();
    let cpu = allowed_cpus("self").rsplit([',', '-']).next().unwrap().to_owned();
    configure(&desk, &format!("cpus = [{cpu}]\nnice = 19\n{CAMERA}"));
    let mut run = desk.start(RUN);
    verdict_on(Pic::CLEAR, &mut run);
    let tasks = fs::read_dir(format!("/proc/{}/task", run.id())).unwrap().map(Result::unwrap);
    let schedules: Vec<_> = (tasks.map(|task| (fs::read_to_string(task.path().join("stat")).unwrap(), task)))
        .filter(|(stat, _)| stat.contains("(worker)") || stat.contains("(capture)"))
        .map(|(stat, task)| json!([allowed_cpus(task.file_name().to_str().unwrap()), stat.split(' ').nth(18)]))
        .collect();
    assert_eq!(schedules, vec![json!([cpu, "19"]); 2], "one CPU makes one worker");
}

#[test]
fn warnings_settle_on_a_stream_and_never_in_a_folder() {
    let desk = Desk::calibrated();
    let scene = "..!......!.!..!.......";
    let frames = || {
        let frame = |(serial, mark)| Pic { noise: if mark == '!' { 110 } else { 0 }, ..Pic::numbered(serial) };
        scene.chars().enumerate().map(frame)
    };
    desk.write("clip.rgb", frames().flat_map(|frame| frame.rgb(1)).collect::<Vec<_>>());
    let played = |options: &str| {
        let command =
            format!("run --bundle bundle --json --source clip.rgb --size 4x4 --format rgb --fps 10 {options}");
        only("verdict", &json_lines(&desk.ok(&command)))
    };
    let marks = |verdicts: &[Value]| -> String {
        let mark = |verdict: &Value| match verdict["reasons"][0].as_str() {
            None if verdict["reliable"] == true => '.',
            Some("unsettled") if verdict["reliable"] == false => '-',
            _ => '!',
        };
        verdicts.iter().map(mark).collect()
    };
    let (stream, folder) = (played(""), desk.judge(frames()));
    assert_eq!(marks(&stream), "..!......!.!--!----...");
    assert_eq!([marks(&folder), marks(&played("--settle-ms 0"))], [scene; 2]);
    for key in ["label", "confidence", "sensor_uncertainty", "model_uncertainty", "risk"] {
        assert_eq!(column(&stream, key), column(&folder, key));
    }
}
