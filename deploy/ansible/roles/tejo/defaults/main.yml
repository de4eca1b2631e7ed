---
tejo_cluster: ""
tejo_store: ""
tejo_certificates: certs
tejo_address: "{{ ansible_facts.default_ipv4.address }}"
tejo_root: /srv/tejo
tejo_extra_args: []
