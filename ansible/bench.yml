---
# Runs `seqscan bench` on every host and fetches the records. docs/buying.md lists the variables.
- name: Measure each host with seqscan
  hosts: all
  become: true
  gather_facts: false
  # Hosts that share storage would slow each other.
  serial: "{{ seqscan_serial | default(1) }}"
  tasks:
    - name: Make a working directory, which also holds the sample if no paths are given
      ansible.builtin.tempfile:
        state: directory
        path: "{{ seqscan_directory | default('/var/tmp') }}"
        prefix: seqscan-
      register: work

    - name: Measure
      block:
        - name: Copy the binary
          ansible.builtin.copy:
            src: "{{ seqscan_binary | default(playbook_dir + '/../dist/seqscan') }}"
            dest: "{{ work.path }}/seqscan"
            mode: "0755"

        - name: Run bench
          ansible.builtin.command:
            chdir: "{{ work.path }}"
            argv: >-
              {{ ['./seqscan', 'bench', '--json=record.json', '--label=' ~ inventory_hostname]
                 + (['--price=' ~ seqscan_price] if seqscan_price is defined else [])
                 + seqscan_flags | default([]) + ['--'] + seqscan_paths | default([]) }}
          changed_when: false

        - name: Fetch the record
          ansible.builtin.fetch:
            src: "{{ work.path }}/record.json"
            dest: "{{ seqscan_records | default(inventory_dir + '/records') }}/{{ inventory_hostname }}.json"
            flat: true
      always:
        - name: Remove the working directory
          ansible.builtin.file:
            path: "{{ work.path }}"
            state: absent
