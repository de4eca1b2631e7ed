---
- name: Restart Tejo
  ansible.builtin.systemd_service: { name: tejo, state: restarted, daemon_reload: true }
