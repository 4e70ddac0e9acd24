terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "name" {
  type = string
}

variable "ami" {
  type = string
}

variable "subnet_id" {
  type = string
}

resource "aws_network_interface" "this" {
  subnet_id = var.subnet_id
}

resource "aws_instance" "this" {
  count = 1

  ami           = var.ami
  instance_type = "t3.micro"

  network_interface {
    device_index         = 0
    network_interface_id = aws_network_interface.this.id
  }

  tags = { Name = "db-${var.name}" }

  lifecycle {
    ignore_changes = [ami]
  }
}

output "instance_id" {
  value = aws_instance.this[0].id
}
