terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "name" { type = string }
variable "ami" { type = string }
variable "subnet_id" { type = string }
variable "zone" { type = string }
variable "group" { type = string }

resource "aws_instance" "this" {
  ami           = var.ami
  instance_type = "t3.micro"
  subnet_id     = var.subnet_id

  tags = { Name = var.name }
}

resource "aws_ebs_volume" "data" {
  availability_zone = var.zone
  size              = 20

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_volume_attachment" "data" {
  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.data.id
  instance_id = aws_instance.this.id
}

resource "aws_lb_target_group_attachment" "this" {
  target_group_arn = var.group
  target_id        = aws_instance.this.id
}

# Only its trigger ties it to the instance, and a trigger does not fire for a create.
resource "terraform_data" "announce" {
  lifecycle {
    replace_triggered_by = [aws_instance.this]
  }

  provisioner "local-exec" {
    command = "echo ${var.name} >>announced.log"
  }
}
