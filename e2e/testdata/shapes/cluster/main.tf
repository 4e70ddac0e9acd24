terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "ami" {
  type = string
}

variable "members" {
  type = set(string)
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "main" {
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1a"
  cidr_block        = "10.0.1.0/24"
}

module "node" {
  source   = "./node"
  for_each = var.members

  name      = each.key
  ami       = var.ami
  subnet_id = aws_subnet.main.id
}

output "instance_ids" {
  value = { for key, node in module.node : key => node.instance_id }
}
