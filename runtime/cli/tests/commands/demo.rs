use crate::support::Desk;

/// A scene's row of the summary: frames, wrong labels, reliable verdicts, SensorNet's warnings and ModelNet's.
fn scene(output: &str, name: &str) -> [u32; 5] {
    let row = output.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    row.split_whitespace().map(|count| count.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn in_a_pipe_the_demo_is_plain_lines_and_sensornet_warns_of_the_noise() {
    let output = Desk::new().ok("demo");
    assert!(!output.contains('\x1b'));
    let [frames, _, _, sensor_warnings, _] = scene(&output, "noisy");
    assert!(sensor_warnings > frames / 2 && scene(&output, "clear")[3] == 0, "{output}");
}

#[test]
fn the_clear_view_is_reliable_and_modelnet_alone_warns_of_the_unknown_one() {
    let output = Desk::new().ok("demo");
    let [frames, wrong, reliable, ..] = scene(&output, "clear");
    assert!(wrong == 0 && reliable > frames / 2, "{output}");
    let [frames, _, reliable, sensor_warnings, model_warnings] = scene(&output, "unknown");
    assert!(reliable == 0 && sensor_warnings == 0 && model_warnings > frames / 2, "{output}");
}
