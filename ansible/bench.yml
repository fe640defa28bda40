---
# Runs `seqscan bench` on every host and fetches the records. docs/fleets.md lists the variables.
- name: Measure each host with seqscan bench
  hosts: all
  become: true
  gather_facts: false
  vars:
    seqscan_command: bench
  tasks:
    - name: Measure
      ansible.builtin.import_tasks: measure.yml

    - name: Fail the hosts on which seqscan failed
      ansible.builtin.fail:
        msg: "{{ measured.stdout }} {{ measured.stderr }}"
      when: measured.rc != 0
