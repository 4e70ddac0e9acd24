# A stand-in that has the resource names and inputs on which adoption relies.

variable "name" {}
variable "ami" {}
variable "subnet_id" {}
variable "availability_zone" { default = null }
variable "ignore_ami_changes" { default = false }
variable "enable_volume_tags" { default = true }

resource "aws_instance" "this" {
  count = var.ignore_ami_changes ? 0 : 1

  ami               = var.ami
  instance_type     = "t3.micro"
  subnet_id         = var.subnet_id
  availability_zone = var.availability_zone
  tags              = { Name = var.name }
  volume_tags       = var.enable_volume_tags ? { Name = var.name } : null
}

resource "aws_instance" "ignore_ami" {
  count = var.ignore_ami_changes ? 1 : 0

  ami               = var.ami
  instance_type     = "t3.micro"
  subnet_id         = var.subnet_id
  availability_zone = var.availability_zone
  tags              = { Name = var.name }
  volume_tags       = var.enable_volume_tags ? { Name = var.name } : null

  lifecycle {
    ignore_changes = [ami]
  }
}
