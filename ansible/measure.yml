---
# The tasks that the playbooks share. They leave the outcome in `measured`, so that no host's failure ends the run.
- name: Make a working directory, which also holds the sample if no paths are given
  ansible.builtin.tempfile:
    state: directory
    path: "{{ seqscan_directory | default('/var/tmp') }}"
    prefix: seqscan-
  register: work

- name: Measure, and remove what was copied
  vars:
    source: "{{ seqscan_binary | default(playbook_dir + '/../dist/seqscan') }}"
    records: "{{ seqscan_records | default(inventory_dir + '/records') }}"
  block:
    - name: Copy the binary
      ansible.builtin.copy:
        src: "{{ source }}"
        dest: "{{ work.path }}/seqscan"
        mode: "0755"

    - name: See whether it can be run there, which a noexec mount forbids
      ansible.builtin.stat:
        path: "{{ work.path }}/seqscan"
        get_checksum: false
      register: copied

    - name: Make another directory for the binary
      when: not copied.stat.executable
      ansible.builtin.tempfile:
        state: directory
        path: "{{ seqscan_binary_directory | default('~') }}"
        prefix: seqscan-
      register: elsewhere

    - name: Copy the binary there
      when: not copied.stat.executable
      ansible.builtin.copy:
        src: "{{ source }}"
        dest: "{{ elsewhere.path }}/seqscan"
        mode: "0755"

    - name: Copy the checkup to watch against
      when: checkup_record | default('') | length > 0
      ansible.builtin.copy:
        src: "{{ checkup_record }}"
        dest: "{{ work.path }}/checkup.json"
        mode: "0600"

    - name: Run seqscan
      # Hosts that share storage would slow each other.
      throttle: "{{ hosts_at_once | default(seqscan_serial | default(1)) }}"
      # A long run is polled, so that it outlasts a dropped connection.
      async: "{{ longest_seconds | default(0) }}"
      poll: 5
      ansible.builtin.command:
        chdir: "{{ work.path }}"
        argv: >-
          {{ [(elsewhere.path | default(work.path)) ~ '/seqscan', seqscan_command,
              '--json=record.json', '--label=' ~ inventory_hostname]
             + (['--price=' ~ seqscan_price] if seqscan_price is defined else [])
             + (['--against=checkup.json'] if checkup_record | default('') | length > 0 else [])
             + own_flags | default(seqscan_flags | default([]))
             + ['--'] + seqscan_paths | default(usual_paths | default([])) }}
      register: measured
      changed_when: false
      failed_when: false

    - name: Fetch the record, which a run that failed may have too
      ansible.builtin.fetch:
        src: "{{ work.path }}/record.json"
        dest: "{{ records }}/{{ record_folder | default('') }}{{ inventory_hostname }}.json"
        flat: true
        fail_on_missing: "{{ measured.rc in [0, 3] }}"
      register: fetched
  always:
    - name: Remove the directories that were made
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ [work.path] + ([elsewhere.path] if elsewhere.path is defined else []) }}"
