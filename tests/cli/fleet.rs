//! The Ansible playbooks.

use crate::support::*;

#[test]
fn the_playbook_fetches_a_priced_record_from_each_host() {
    let (ansible, dir) = (need!(program("ansible-playbook")), Dir::with_table("8M"));
    let inventory = dir.write(
        "hosts.ini",
        format!(
            "bought seqscan_price=\"'$6,000'\"\nrented seqscan_price=0.12/hour\n[all:vars]\nansible_connection=local\nansible_become=false\n\
             seqscan_binary={BINARY}\nseqscan_records={dir}/records\nseqscan_paths=['{dir}/t']\nseqscan_flags=['--repeat=2', '--warmup=0s']\n"
        ),
    );
    let playbook = concat!(env!("CARGO_MANIFEST_DIR"), "/ansible/bench.yml");
    command(&format!("{} -i {inventory} {playbook}", ansible.display())).env("LC_ALL", "C.UTF-8").succeeds();

    let record = seqscan(&format!("compare {dir}/records/bought.json {dir}/records/rented.json")).record();
    let [bought, rented] = items(&record["candidates"]) else { panic!() };
    assert!(bought["label"] == "bought" && bought["price"] == 6000.0 && rented["label"] == "rented");
    assert_within(&rented["price"], 3155.0..3156.0);
}

#[test]
fn a_host_that_fails_stops_no_other_and_the_rest_are_ranked() {
    let (ansible, dir) = (need!(program("ansible-playbook")), Dir::new());
    let flags = "'--size=16M', '--time=50ms', '--repeat=1', '--warmup=0s', '--keep-readahead', '--allow-live'";
    // Each run leaves a line as it starts and as it ends. The first also waits a while for the second.
    let waits = format!("for _ in $(seq 100); do [ $(wc -l < {dir}/turns) -gt 1 ] || sleep 0.1; done");
    let binary = dir.write("wrapper", format!("#!/bin/sh\necho in >> {dir}/turns; {waits}\n{BINARY} \"$@\"; status=$?\necho out >> {dir}/turns; exit $status\n"));
    sh(&format!("chmod +x {binary}"));
    let inventory = dir.write(
        "hosts.ini",
        format!(
            "broken seqscan_paths=\"['/nowhere']\"\nfine\nstrict seqscan_flags=\"[{flags}, '--require=iops<1']\"\n[all:vars]\nansible_connection=local\n\
             ansible_become=false\nseqscan_binary={binary}\nseqscan_records={dir}/records\nseqscan_flags=[{flags}]\nseqscan_serial=2\n"
        ),
    );
    let playbook = concat!(env!("CARGO_MANIFEST_DIR"), "/ansible/checkup.yml");
    let said =
        command(&format!("{} -i {inventory} {playbook}", ansible.display())).env("LC_ALL", "C.UTF-8").exits(2).out;
    assert_eq!(names(dir.join("records")), ["fine.json", "ranking.html", "strict.json"], "{said}");
    ["For random reads", "cannot read /nowhere", "iops<1 is not met"].iter().for_each(|part| assert_has(&said, part));
    assert!(dir.read("turns").starts_with("in\nin\n"), "the inventory's seqscan_serial was ignored");
}

#[test]
fn soak_and_watch_run_from_a_directory_that_allows_no_programs() {
    let ansible = need!(program("ansible-playbook"));
    let disk = need!(disk::Disk::made_by(400, "mkfs.xfs -q $DEVICE; mount -o noexec $DEVICE $MOUNT"));
    let dir = &disk.dir;
    sh(&format!("mkdir {dir}/records {dir}/programs"));
    let quick = "--size 16M --time 100ms --repeat 1 --warmup 0s --keep-readahead";
    disk.run(&format!("checkup {disk} {quick} --json {dir}/records/db.json")).succeeds();
    let play = |name: &str, flags: &str| {
        let inventory = dir.write(
            "hosts.ini",
            format!(
                "db\n[all:vars]\nansible_connection=local\nansible_become=false\nansible_async_dir={dir}/async\nseqscan_binary={BINARY}\n\
                 seqscan_directory={disk}\nseqscan_binary_directory={dir}/programs\nseqscan_flags=['--require=fit']\nseqscan_{name}_flags=[{flags}]\n"
            ),
        );
        let playbook = format!("{}/ansible/{name}.yml", env!("CARGO_MANIFEST_DIR"));
        let said =
            command(&format!("{} -i {inventory} {playbook}", ansible.display())).env("LC_ALL", "C.UTF-8").succeeds();
        assert_has(&said.out, "\"db · ");
        assert_eq!([names(disk.to_string()), names(dir.join("programs"))], [[""; 0]; 2]);
        dir.json(&format!("records/{name}/db.json"))
    };
    assert_eq!(play("soak", "'--load=random', '--time=2s', '--size=16M'")["soak"][0]["load"], "random");
    assert!(play("watch", "'--time=1s', '--interval=200ms'")["watch"]["against"].is_object());
    assert_eq!(dir.json("records/db.json")["command"], "checkup");
}
