//! A folder to work in, pictures for the test networks, and ways to run the binary.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use assert_cmd::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::networks::Net;

pub const LABELS: [&str; 3] = ["red", "green", "blue"];
pub const BUNDLE: &str = "bundle task.onnx --labels labels.txt --preset unit --out bundle";
pub const GUARDS: &str = "--sensornet sensornet.onnx --modelnet modelnet.onnx";
pub const UNCHECKED: &str = "layers that run in float are not checked for flipped bits";

/// A 4×4 picture, by the colours of its rows.
#[derive(Clone, Copy)]
pub struct Pic {
    pub noise: u8,
    pub task: [u8; 3],
    pub model: [u8; 3],
    /// No network looks at it.
    pub serial: u8,
}

impl Pic {
    /// Clearer than any that [`Desk::calibrated`] calibrates on.
    pub const CLEAR: Self = Self { noise: 0, task: [250, 1, 1], model: [250, 1, 1], serial: 0 };
    pub const BLANK: Self = Self { noise: 200, task: [200, 0, 0], model: [200, 0, 0], serial: 200 };

    pub fn good(class: usize, random: &mut fastrand::Rng) -> Self {
        let mut colour = || std::array::from_fn(|channel| if channel == class { random.u8(120..220) } else { 10 });
        Self { task: colour(), model: colour(), noise: random.u8(..100), serial: 0 }
    }

    pub fn numbered(serial: usize) -> Self {
        Self { serial: serial as u8, ..Self::CLEAR }
    }

    /// Each pixel becomes a square of `zoom` pixels a side.
    pub fn rgb(self, zoom: usize) -> Vec<u8> {
        [[self.noise, 0, 0], self.task, self.model, [self.serial, 0, 0]].map(|row| row.repeat(4 * zoom * zoom)).concat()
    }
}

pub struct Desk(TempDir);

impl Desk {
    /// With the three networks and their labels.
    pub fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("task.onnx", Net::task().encode());
        desk.write("sensornet.onnx", Net::sensornet().encode());
        desk.write("modelnet.onnx", Net::modelnet().encode());
        desk.write("labels.txt", LABELS.join("\n"));
        desk
    }

    pub fn bundled() -> Self {
        let desk = Self::new();
        desk.ok(&format!("{BUNDLE} {GUARDS}"));
        desk
    }

    pub fn calibrated() -> Self {
        let desk = Self::bundled();
        desk.calibrate();
        desk
    }

    pub fn calibrate(&self) {
        self.good_pictures("good", 120, 1);
        self.ok("calibrate bundle --data good");
    }

    pub fn good_pictures(&self, folder: &str, count: usize, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for index in 0..count {
            self.picture(&format!("{folder}/{}/{index:04}", LABELS[index % 3]), Pic::good(index % 3, &mut random));
        }
    }

    pub fn picture(&self, name: &str, picture: Pic) {
        self.write(&format!("{name}.ppm"), [b"P6 4 4 255\n".to_vec(), picture.rgb(1)].concat());
    }

    pub fn pictures(&self, folder: &str, pictures: impl IntoIterator<Item = Pic>) {
        for (index, picture) in pictures.into_iter().enumerate() {
            self.picture(&format!("{folder}/{index:04}"), picture);
        }
    }

    /// The verdicts of the bundle on these pictures.
    pub fn judge(&self, pictures: impl IntoIterator<Item = Pic>) -> Vec<Value> {
        _ = fs::remove_dir_all(self.path("judged"));
        self.pictures("judged", pictures);
        only("verdict", &json_lines(&self.ok("run --bundle bundle --source judged --json")))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn manifest(&self) -> String {
        String::from_utf8(self.read("bundle/bundle.toml")).unwrap()
    }

    /// `assert_cmd` starts it through Cargo's runner for the target, where one is set.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::cargo_bin("forewarn").unwrap();
        command.current_dir(&self.0).env_remove("RUST_LOG").args(arguments.split_whitespace());
        command
    }

    /// Its standard output and standard error.
    #[track_caller]
    pub fn exits(&self, code: i32, arguments: &str) -> (String, String) {
        texts(self.command(arguments).assert().code(code).get_output().clone())
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.exits(0, arguments).0
    }

    /// Expects status 1 and one line on standard error, with all these words in it.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let (_, error) = texts(self.command(arguments).env("RUST_LOG", "error").assert().code(1).get_output().clone());
        assert!(error.lines().count() == 1 && words.iter().all(|word| error.contains(word)), "{arguments}: {error}");
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::new(&mut self.command(arguments))
    }
}

fn texts(output: Output) -> (String, String) {
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

pub struct Running {
    child: Child,
    pub output: Option<BufReader<ChildStdout>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { output: child.stdout.take().map(BufReader::new), child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn end_input(&mut self) {
        self.child.stdin = None;
    }

    pub fn events(&mut self) -> impl Iterator<Item = Value> {
        self.output.as_mut().unwrap().lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    /// The next event with this value. A live source's heartbeats bound the wait.
    pub fn wait_for(&mut self, key: &str, value: &str) -> Value {
        self.events().take(100).find(|event| event[key] == value).unwrap_or_else(|| panic!("no {key} of {value}"))
    }

    /// The rest of the next line on standard error that has these words.
    pub fn logged(&mut self, words: &str) -> String {
        let lines = BufReader::with_capacity(1, self.child.stderr.as_mut().unwrap()).lines();
        lines.map(Result::unwrap).find_map(|line| Some(line.split_once(words)?.1.into())).expect(words)
    }

    pub fn interrupt(&self) {
        self.signal("INT");
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).assert().success();
    }

    /// Its status and its standard error. Standard input stays open until it has ended.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let _input = self.child.stdin.take();
        let log = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        (self.child.wait().unwrap().code(), log)
    }

    #[track_caller]
    pub fn ends_quietly(self) {
        let (status, log) = self.finish();
        assert_eq!((status, complaints(&log)), (Some(0), vec![]));
    }
}

/// The lines of a log, but for the warning that every run of a desk's bundle gets.
pub fn complaints(log: &str) -> Vec<&str> {
    log.lines().filter(|line| !line.contains(UNCHECKED)).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn only(kind: &str, events: &[Value]) -> Vec<Value> {
    events.iter().filter(|event| event["event"] == kind).cloned().collect()
}

pub fn column(events: &[Value], key: &str) -> Value {
    events.iter().map(|event| event[key].clone()).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Of a process or thread, by its folder in `/proc`.
pub fn allowed_cpus(task: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{task}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().into()
}
