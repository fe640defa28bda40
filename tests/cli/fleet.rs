//! The Ansible playbook.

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
