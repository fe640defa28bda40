//! The exports for Prometheus, and the example alerts on them.

use crate::support::*;
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The series and their values, as `report` exports them for a saved record that `change` has altered.
fn exported(dir: &Dir, fixture: &str, change: impl FnOnce(&mut Value)) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/{fixture}.json")).unwrap();
    let mut record: Value = serde_json::from_str(&text).unwrap();
    change(&mut record);
    let metrics = seqscan(&format!("report {} --prometheus -", dir.write("r.json", record.to_string()))).succeeds().out;
    let lines = metrics.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.rsplit_once(' ').unwrap()).map(|(series, value)| (series.into(), value.into())).collect()
}

fn mounted_at(record: &mut Value, place: &str) {
    record["machine"]["filesystems"][0]["mount_point"] = place.into();
}

#[test]
fn two_volumes_of_one_host_have_no_series_in_common() {
    let dir = Dir::new();
    for fixture in ["stretches/checkup", "411feae/checkup", "format-1/watch", "2216919/bench", "format-1/commit"] {
        let [data, wal] = ["/data", "/wal"].map(|place| exported(&dir, fixture, |record| mounted_at(record, place)));
        assert!(data.len() > 3);
        for (series, _) in data {
            assert!(series.contains("/data") && wal.iter().all(|(other, _)| *other != series), "{fixture}: {series}");
        }
    }
}

#[test]
fn the_example_alerts_fire_for_the_volumes_that_deserve_them() {
    let (promtool, dir) = (need!(program("promtool")), Dir::new());
    let rules = format!("{ROOT}/examples/alerts.yml");
    sh(&format!("{} check rules {rules}", promtool.display()));

    let checkup = |place: &str, change: fn(&mut Value)| {
        exported(&dir, "stretches/checkup", |record| {
            mounted_at(record, place);
            change(record);
        })
    };
    let watch = |place: &str, state: &str| {
        exported(&dir, "format-1/watch", |record| {
            mounted_at(record, place);
            let states = &mut record["watch"]["devices"][0]["states"];
            *states = json!({ state: states.as_object().unwrap().values().next().unwrap() });
        })
    };
    let all = [
        checkup("/fit", |_| ()),
        checkup("/failing", |record| (record["device_error"], record["complete"]) = (true.into(), false.into())),
        checkup("/unmeasured", |record| record["parts"].as_array_mut().unwrap().truncate(1)),
        watch("/idle", "usual"),
        watch("/full", "iops-cap"),
    ];
    let series: Vec<Value> =
        all.concat().iter().map(|(name, value)| json!({ "series": name, "values": value })).collect();
    let firing = |alert: &str, volume: &str| json!({ "labels": format!(r#"{{alertname="{alert}",volume="{volume}"}}"#), "value": 1 });
    let expected = [
        firing("VolumeNotFit", "/failing"),
        firing("VolumeFitnessUnknown", "/unmeasured"),
        firing("VolumeAtItsCap", "/full"),
    ];
    let query = json!({ "expr": "count by (alertname, volume) (ALERTS)", "eval_time": "1m", "exp_samples": expected });
    let test = json!({ "rule_files": [rules], "tests": [{ "interval": "1m", "input_series": series, "promql_expr_test": [query] }] });
    sh(&format!("{} test rules {} >&2", promtool.display(), dir.write("test.yml", test.to_string())));
}
