---
- name: Run Tejo
  hosts: tejo
  become: true
  # Each node has handed over its work and is back before the next one restarts.
  serial: 1
  roles: [tejo]
