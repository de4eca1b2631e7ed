mock_provider "aws" {}

variables {
  vpc_id      = "vpc-1"
  subnet_ids  = ["subnet-1", "subnet-2"]
  ami         = "ami-1"
  key_name    = "admin"
  admin_cidrs = ["10.0.0.0/16"]
}

run "nodes_are_spread_and_listed" {
  assert {
    condition     = aws_instance.node[*].subnet_id == ["subnet-1", "subnet-2", "subnet-1"]
    error_message = "Nodes do not go to the subnets in turn."
  }

  assert {
    condition     = keys(yamldecode(output.inventory).tejo.hosts) == ["tejo-0", "tejo-1", "tejo-2"]
    error_message = "The inventory lacks a node."
  }
}
