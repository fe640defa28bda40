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
    # This is seqscan's own limit on a duration, 30 days.
    longest_seconds: 2592000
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
