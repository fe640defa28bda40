//! Builds the image, and has runc run it as a kubelet would run a container of a pod.

use crate::ROOT;
use crate::support::disk::Disk;
use crate::support::*;
use serde_json::{Value, json};

pub struct Image {
    dir: Dir,
    entrypoint: Vec<Value>,
    pub files: Vec<String>,
}

impl Image {
    /// It is kept in a store of the test's own.
    pub fn build() -> Option<Self> {
        root()?;
        program("buildah")?;
        program("runc")?;
        let dir = Dir::new();
        let store = format!("[storage]\ndriver = 'vfs'\ngraphroot = '{dir}/store'\nrunroot = '{dir}/run'\n");
        let settings = dir.write("storage.conf", store);
        let inspected = sh(&format!(
            "export CONTAINERS_STORAGE_CONF={settings}; {ROOT}/scripts/image >&2
             cp -a $(buildah mount $(buildah from --pull-never seqscan)) {dir}/root; buildah inspect --type image seqscan"
        ));
        let inspected: Value = serde_json::from_str(&inspected).unwrap();
        let entrypoint = items(&inspected["OCIv1"]["config"]["Entrypoint"]).to_vec();
        Some(Self { files: names(dir.join("root")), dir, entrypoint })
    }

    /// Runs one container with `claim` as its volume. Also gives its termination message.
    pub fn run(&self, pod: &Value, container: &Value, claim: &Disk) -> (Ended, String) {
        let (dir, user, own) = (&self.dir, &pod["securityContext"], &container["securityContext"]);
        sh(&format!(
            "cd {dir}; rm -f config.json; runc spec; : > message; chmod 666 message; chown 0:{} {claim}; chmod 2775 {claim}",
            user["fsGroup"]
        ));
        let mut spec = dir.json("config.json");
        spec["root"] = json!({ "path": "root", "readonly": own["readOnlyRootFilesystem"] });

        assert_eq!(own["capabilities"], json!({ "drop": ["ALL"] }));
        spec["process"] = json!({
            "args": ([&self.entrypoint[..], items(&container["args"])].concat()),
            "cwd": "/",
            "user": { "uid": user["runAsUser"], "gid": user["runAsGroup"], "additionalGids": [user["fsGroup"]] },
            "capabilities": { "bounding": [] },
            "noNewPrivileges": own["allowPrivilegeEscalation"] == false,
        });

        let bind = |source: String, destination: &Value| json!({ "type": "bind", "source": source, "destination": destination, "options": ["rbind", "rw"] });
        spec["mounts"].as_array_mut().unwrap().extend([
            bind(claim.to_string(), &container["volumeMounts"][0]["mountPath"]),
            bind(format!("{dir}/message"), &container["terminationMessagePath"]),
        ]);

        let gib: u64 =
            container["resources"]["limits"]["memory"].as_str().unwrap().trim_end_matches("Gi").parse().unwrap();
        spec["linux"]["resources"]["memory"] = json!({ "limit": gib << 30 });
        // Of what the runtimes' default profiles deny, this is what seqscan would use.
        assert_eq!(user["seccompProfile"]["type"], "RuntimeDefault");
        let denied = ["io_uring_setup", "io_uring_enter", "io_uring_register"];
        spec["linux"]["seccomp"] =
            json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{ "names": denied, "action": "SCMP_ACT_ERRNO" }] });

        dir.write("config.json", spec.to_string());
        let name = dir.file_name().unwrap().display();
        let ended = command(&format!("runc --root {dir}/runc run --bundle {dir} {name}")).start().wait();
        (ended, dir.read("message"))
    }
}
