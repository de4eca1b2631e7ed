---
argument_specs:
  main:
    short_description: Runs `tejo serve` under systemd
    options:
      tejo_program: { type: path, required: true, description: "`tejo`, or your own program, on the controller." }
      tejo_environment:
        type: dict
        required: true
        description: TEJO_TOKEN, and as needed TEJO_READ_TOKEN, AWS_*, and the logins of etcd and brokers. Keep it in a vault.
      tejo_cluster: { type: str, description: As --cluster. Without it the server stands alone. }
      tejo_store: { type: str, description: As --store. }
      tejo_certificates: { type: str, description: "The folder from `tejo cluster certs` on the controller, with each host's name in it." }
      tejo_address: { type: str, description: Where it listens. }
      tejo_root: { type: path, description: As --root. }
      tejo_extra_args: { type: list, elements: str, description: Further flags of `serve`. }
