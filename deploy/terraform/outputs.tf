output "inventory" {
  description = "For the Ansible playbook."
  value = yamlencode({
    tejo = {
      hosts = { for node in aws_instance.node : node.tags.Name => { ansible_host = node.private_ip } }
      vars  = { tejo_store = "s3://${aws_s3_bucket.store.bucket}/${var.name}?region=${aws_s3_bucket.store.region}" }
    }
  })
}

output "security_group_id" {
  description = "Let this group reach etcd and the brokers."
  value       = aws_security_group.nodes.id
}
