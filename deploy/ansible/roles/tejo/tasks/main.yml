---
- name: Add the user
  ansible.builtin.user: { name: tejo, system: true, home: /var/lib/tejo, create_home: false, shell: /usr/sbin/nologin }

- name: Make the folders
  ansible.builtin.file: { path: "{{ item.path }}", state: directory, owner: "{{ item.owner }}", group: tejo, mode: "0750" }
  loop:
    - { path: /etc/tejo, owner: root }
    - { path: "{{ tejo_root }}", owner: tejo }

- name: Copy the program
  ansible.builtin.copy: { src: "{{ tejo_program }}", dest: /usr/local/bin/tejo, owner: root, mode: "0755" }
  notify: Restart Tejo

- name: Copy the node's certificates
  ansible.builtin.copy:
    src: "{{ tejo_certificates }}/{{ inventory_hostname }}/{{ item }}"
    dest: /etc/tejo/{{ item }}
    owner: root
    group: tejo
    mode: "0640"
  loop: [ca.pem, cert.pem, key.pem]
  when: tejo_cluster | length > 0
  diff: false
  notify: Restart Tejo

- name: Write the secrets
  ansible.builtin.template: { src: environment.j2, dest: /etc/tejo/environment, owner: root, mode: "0600" }
  no_log: true
  notify: Restart Tejo

- name: Write the unit
  ansible.builtin.template: { src: tejo.service.j2, dest: /etc/systemd/system/tejo.service, owner: root, mode: "0644" }
  notify: Restart Tejo

- name: Restart it if anything has changed
  ansible.builtin.meta: flush_handlers

- name: Have it run, now and after a boot
  ansible.builtin.systemd_service: { name: tejo, state: started, enabled: true }

- name: Wait until it has joined and listens
  ansible.builtin.wait_for: { host: "{{ tejo_address }}", port: 7878, timeout: 90 }
