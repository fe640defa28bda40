---
# Runs `seqscan checkup` on every host, fetches the records and ranks the hosts. docs/fleets.md lists the variables.
- name: Check each host's volume with seqscan
  hosts: all
  become: true
  gather_facts: false
  vars:
    seqscan_command: checkup
    ranked: "{{ ansible_play_hosts | map('extract', hostvars) | selectattr('measured.rc', 'in', [0, 3]) | list }}"
  tasks:
    - name: Measure
      ansible.builtin.import_tasks: measure.yml

    - name: Rank the hosts that were measured
      when: ranked | length > 0
      run_once: true  # noqa: run-once[task]
      block:
        - name: Compare their records
          delegate_to: localhost
          become: false
          ansible.builtin.command:
            argv: >-
              {{ [seqscan_binary | default(playbook_dir + '/../dist/seqscan'), 'compare',
                  '--html=' ~ seqscan_records | default(inventory_dir + '/records') ~ '/ranking.html', '--']
                 + ranked | map(attribute='fetched.dest') | list }}
          register: ranking
          changed_when: true

        - name: Show the ranking
          ansible.builtin.debug:
            var: ranking.stdout_lines

    - name: Fail the hosts on which seqscan failed, or that do not meet a requirement
      ansible.builtin.fail:
        msg: "{{ measured.stdout }} {{ measured.stderr }}"
      when: measured.rc != 0
