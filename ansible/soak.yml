---
# Runs `seqscan soak` on every host, shows its report and fetches the record. docs/fleets.md lists the variables.
- name: Find the rates that last on each host's volume
  hosts: all
  become: true
  gather_facts: false
  vars:
    seqscan_command: soak
    record_folder: soak/
    usual_paths: ["."]
    own_flags: "{{ seqscan_soak_flags | default([]) }}"
    longest_seconds: "{{ (seqscan_most_hours | default(6) | float * 3600) | int }}"
  tasks:
    - name: Measure
      ansible.builtin.import_tasks: measure.yml

    - name: Fail the hosts on which seqscan failed
      ansible.builtin.fail:
        msg: "{{ measured.stdout }} {{ measured.stderr }}"
      when: measured.rc != 0

    - name: Show the report
      ansible.builtin.debug:
        var: measured.stdout_lines
