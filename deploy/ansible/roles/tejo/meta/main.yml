---
galaxy_info:
  role_name: tejo
  namespace: tejo
  author: The Tejo project
  description: Runs `tejo serve` under systemd, alone or as a node of a cluster
  license: Apache-2.0
  min_ansible_version: "2.15"
