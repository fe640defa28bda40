//! The image and the manifests, against a real API server and a real container runtime. It needs `make dist` first.

mod api_server;
mod pod;
#[allow(unused, reason = "the other tests use the rest of it")]
#[path = "../cli/support/mod.rs"]
mod support;

use api_server::ApiServer;
use pod::Image;
use serde_json::{Value, json};
use support::disk::{Disk, XFS};
use support::known_volumes::{SOUND_DISK, VERY_SLOW};
use support::model::Model;
use support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn manifest(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/kubernetes/{name}.yaml")).unwrap()
}

/// The spec of the pod that a manifest makes, as the API server fills it in.
fn pod_of(manifest: &str) -> Option<Value> {
    let stored = ApiServer::start()?.create(manifest).succeeds().out;
    let last = serde_json::Deserializer::from_str(&stored).into_iter::<Value>().last().unwrap().unwrap();
    Some(if last["kind"] == "Job" { last["spec"]["template"]["spec"].clone() } else { last["spec"].clone() })
}

#[test]
fn the_manifests_pass_the_restricted_level_and_laxer_or_misspelt_ones_do_not() {
    let server = need!(ApiServer::start());
    for name in ["job", "init-container"] {
        let text = manifest(name);
        server.create(&text).succeeds();
        let lax = text.replacen("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", 1);
        assert_has(&server.create(&lax).exits(1).err, r#"PodSecurity "restricted:latest""#);
        let misspelt = text.replace("readOnlyRootFilesystem", "readOnlyRoot");
        assert_has(&server.create(&misspelt).exits(1).err, "unknown field");
    }
}

#[test]
fn the_job_finds_a_sound_volume_fit_says_what_it_left_out_and_leaves_the_claim_empty() {
    let image = need!(Image::build());
    assert_eq!(image.files, ["seqscan"]);
    let pod = need!(pod_of(&manifest("job").replace("# - --json", "- --json")));
    let mut container = pod["containers"][0].clone();
    container["args"].as_array_mut().unwrap().push(json!("--budget=100s"));
    timed(|speed| {
        // There is room for the usual sample, which is larger than the pod's memory.
        let disk = need!(Disk::build(Some(Model::INSTANT), 5000, XFS));
        disk.change(SOUND_DISK);
        let (ended, message) = image.run(&pod, &container, &disk);
        let (record, report) = ended.out.split_once("\n}\n").unwrap_or_else(|| panic!("{}{}", ended.out, ended.err));
        println!("{}{report}\n{message}", ended.err);
        let record: Value = serde_json::from_str(&format!("{record}}}")).unwrap();
        let is_fit = record["checkup"]["fit"] == true;
        assert_eq!(
            (ended.status, message.starts_with("Fit for PostgreSQL")),
            (Some(if is_fit { 0 } else { 3 }), is_fit)
        );
        assert_has(report, message.lines().next().unwrap());
        for left_out in ["io_uring is not available here", "needs root", "programs were not found"] {
            assert_has(report, left_out);
        }
        assert_eq!(names(disk.to_string()), [""; 0]);
        speed.expect(is_fit, report);
    });
}

#[test]
fn the_init_container_fails_on_an_unfit_volume_and_leaves_the_cluster_alone() {
    let (image, pod) = (need!(Image::build()), need!(pod_of(&manifest("init-container"))));
    let disk = need!(Disk::roomy(Model::INSTANT));
    sh(&format!("mkdir -p {disk}/pgdata/base; echo 18 > {disk}/pgdata/PG_VERSION; sync -f {disk}"));
    let mut container = pod["initContainers"][0].clone();
    container["args"].as_array_mut().unwrap().push(json!("--budget=60s"));
    disk.change(VERY_SLOW.model);
    let (ended, message) = image.run(&pod, &container, &disk);
    assert!(ended.with_status(3).out.contains("Not fit") && message.starts_with("Not fit"), "{message}");
    assert_eq!(sh(&format!("cd {disk}; find . | sort | xargs")), ". ./pgdata ./pgdata/PG_VERSION ./pgdata/base");
}
