---
# The tasks that both playbooks share. They leave the outcome in `measured`, so that no host's failure ends the run.
- name: Make a working directory, which also holds the sample if no paths are given
  ansible.builtin.tempfile:
    state: directory
    path: "{{ seqscan_directory | default('/var/tmp') }}"
    prefix: seqscan-
  register: work

- name: Measure, and remove what was copied
  block:
    - name: Copy the binary
      ansible.builtin.copy:
        src: "{{ seqscan_binary | default(playbook_dir + '/../dist/seqscan') }}"
        dest: "{{ work.path }}/seqscan"
        mode: "0755"

    - name: Run seqscan
      # Hosts that share storage would slow each other.
      throttle: "{{ seqscan_serial | default(1) }}"
      ansible.builtin.command:
        chdir: "{{ work.path }}"
        argv: >-
          {{ ['./seqscan', seqscan_command, '--json=record.json', '--label=' ~ inventory_hostname]
             + (['--price=' ~ seqscan_price] if seqscan_price is defined else [])
             + seqscan_flags | default([]) + ['--'] + seqscan_paths | default([]) }}
      register: measured
      changed_when: false
      failed_when: false

    - name: Fetch the record, which a run that failed may have too
      ansible.builtin.fetch:
        src: "{{ work.path }}/record.json"
        dest: "{{ seqscan_records | default(inventory_dir + '/records') }}/{{ inventory_hostname }}.json"
        flat: true
        fail_on_missing: "{{ measured.rc in [0, 3] }}"
      register: fetched
  always:
    - name: Remove the working directory
      ansible.builtin.file:
        path: "{{ work.path }}"
        state: absent
