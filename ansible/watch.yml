---
# Runs `seqscan watch` on every host, shows its report and fetches the record. docs/fleets.md lists the variables.
- name: Watch each host's volume
  hosts: all
  become: true
  gather_facts: false
  vars:
    seqscan_command: watch
    record_folder: watch/
    usual_paths: ["."]
    own_flags: "{{ seqscan_watch_flags | default([]) }}"
    longest_seconds: "{{ (seqscan_most_hours | default(6) | float * 3600) | int }}"
    # A watch disturbs nothing, so as many hosts as Ansible's forks are watched at once.
    hosts_at_once: 0
    fetched_before: >-
      {{ [playbook_dir, seqscan_records | default(inventory_dir + '/records') | expanduser,
          inventory_hostname + '.json'] | path_join }}
    has_checkup: "{{ fetched_before is file and (lookup('file', fetched_before) | from_json).command == 'checkup' }}"
    checkup_record: "{{ seqscan_against | default(fetched_before if has_checkup else '') }}"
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
