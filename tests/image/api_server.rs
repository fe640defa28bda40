//! Kubernetes' API server and its etcd on loopback, with a namespace at the "restricted" level of Pod Security.

use crate::support::*;
use std::net::TcpListener;

/// Fields drop in order: the servers end before their directory goes.
pub struct ApiServer {
    _servers: [Running; 2],
    dir: Dir,
    kubectl: String,
}

/// Ports that are free, and differ.
fn free_ports() -> [u16; 3] {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}

impl ApiServer {
    pub fn start() -> Option<Self> {
        let bin = tools().with_file_name("kubernetes").join("bin");
        available(bin.join("kube-apiserver").exists().then_some(()), "Kubernetes' API server is not installed")?;
        let (bin, dir) = (bin.display(), Dir::new());
        let [clients, peers, secure] = free_ports().map(|port| format!("127.0.0.1:{port}"));
        let port = secure.split_once(':').unwrap().1;
        sh(&format!("cd {dir}; openssl genrsa -out key 2048; echo secret,tester,1,system:masters > tokens"));
        // Their logs go to files, since a pipe that nobody reads would stop them.
        let serve = |line: String| command(&format!("sh -c 'exec {bin}/{line} >> {dir}/log 2>&1'")).start();
        let etcd = serve(format!(
            "etcd --data-dir {dir}/etcd --unsafe-no-fsync --listen-client-urls http://{clients} \
             --advertise-client-urls http://{clients} --listen-peer-urls http://{peers}"
        ));
        // No controller runs, so there is no service account for a pod to be given.
        let api = serve(format!(
            "kube-apiserver --etcd-servers http://{clients} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {port} --endpoint-reconciler-type none --cert-dir {dir} --token-auth-file {dir}/tokens \
             --service-account-issuer test --service-account-key-file {dir}/key --service-account-signing-key-file {dir}/key \
             --service-cluster-ip-range 10.0.0.0/24 --disable-admission-plugins ServiceAccount"
        ));
        let kubectl = format!(
            "{bin}/kubectl --kubeconfig /dev/null --cache-dir {dir}/cache --server https://{secure} --token secret \
             --certificate-authority {dir}/apiserver.crt --namespace test"
        );
        wait_until("the API server is ready", || {
            command(&format!("{kubectl} get --raw /readyz")).start().wait().status == Some(0)
        });
        let level = "pod-security.kubernetes.io";
        sh(&format!(
            "{kubectl} create namespace test; {kubectl} label namespace test {level}/enforce=restricted {level}/warn=restricted"
        ));
        Some(Self { _servers: [api, etcd], dir, kubectl })
    }

    /// Has the server check a manifest, and print what it would store. A Job's pod is only warned of, so that fails too.
    pub fn create(&self, manifest: &str) -> Run {
        let file = self.dir.write("manifest.yaml", manifest);
        command(&format!(
            "{} create -f {file} --dry-run=server --validate=strict --warnings-as-errors -o json",
            self.kubectl
        ))
    }
}
