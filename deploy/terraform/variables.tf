variable "name" {
  description = "What the names of all resources begin with."
  type        = string
  default     = "tejo"
}

variable "vpc_id" {
  description = "The network that the subnets are in."
  type        = string
}

variable "subnet_ids" {
  description = "Nodes go to these in turn. They must reach etcd, S3 and the brokers."
  type        = list(string)

  validation {
    condition     = length(var.subnet_ids) > 0
    error_message = "Give at least one subnet."
  }
}

variable "ami" {
  description = "An image with systemd and Python, such as Debian's, for the architecture of instance_type."
  type        = string
}

variable "key_name" {
  description = "The key pair with which Ansible logs in."
  type        = string
}

variable "admin_cidrs" {
  description = "Who may reach SSH and the API."
  type        = set(string)
}

variable "nodes" {
  description = "How many machines."
  type        = number
  default     = 3
}

variable "instance_type" {
  description = "The kind of machine."
  type        = string
  default     = "c7a.large"
}

variable "disk_gb" {
  description = "Each machine's disk. State on disk needs twice its size."
  type        = number
  default     = 30
}
