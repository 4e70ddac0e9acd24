# One instance for each hazard, so that a few plans record them all.
# After a change, run `make record`.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "ami_new" {
  type = string
}

variable "ami_old" {
  type    = map(string)
  default = {}
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "main" {
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.0.1.0/24"
  availability_zone = "us-east-1a"
}

# No hazard, but a key that needs every kind of quoting, and a tag that is unknown.
resource "aws_instance" "sound" {
  for_each = toset(["a", "b.\"[$${x}]\té"])

  ami           = lookup(var.ami_old, each.key, var.ami_new)
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id
  user_data     = "blkid /dev/sdf || mkfs.xfs /dev/sdf # hunter2"
  tags          = { Name = "sound", Stamp = terraform_data.stamp.id }

  lifecycle {
    ignore_changes = [ami]
  }
}

resource "terraform_data" "stamp" {
  triggers_replace = var.ami_new
}

resource "aws_ebs_volume" "sound" {
  availability_zone = aws_subnet.main.availability_zone
  size              = 1

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_volume_attachment" "sound" {
  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.sound.id
  instance_id = aws_instance.sound["a"].id
}

resource "aws_instance" "inline" {
  ami           = var.ami_new
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id

  root_block_device {
    volume_size = 8
  }

  dynamic "ebs_block_device" {
    for_each = ["/dev/sdg"]
    content {
      device_name = ebs_block_device.value
      volume_size = 2
    }
  }
}

resource "aws_instance" "zoned" {
  count = 1

  ami           = lookup(var.ami_old, count.index, var.ami_new)
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id

  ephemeral_block_device {
    device_name = "/dev/sdf"
    no_device   = true
  }

  lifecycle {
    ignore_changes = [ephemeral_block_device]
  }
}

resource "aws_ebs_volume" "zoned" {
  availability_zone = aws_instance.zoned[0].availability_zone
  size              = 1
}

resource "aws_volume_attachment" "zoned" {
  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.zoned.id
  instance_id = aws_instance.zoned[0].id
}

resource "aws_instance" "protected" {
  ami                     = var.ami_new
  instance_type           = "t3.micro"
  disable_api_termination = true
  disable_api_stop        = true
}

resource "aws_instance" "fixed" {
  ami           = var.ami_new
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id
  private_ip    = "10.0.1.250"
}

# The instance inherits create_before_destroy from this.
resource "terraform_data" "follower" {
  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [aws_instance.fixed]
  }
}

resource "aws_network_interface" "own" {
  subnet_id = aws_subnet.main.id
}

resource "aws_instance" "interface" {
  ami           = var.ami_new
  instance_type = "t3.micro"

  network_interface {
    device_index         = 0
    network_interface_id = aws_network_interface.own.id
  }
}

resource "aws_instance" "loose" {
  ami           = var.ami_new
  instance_type = "t3.micro"
  user_data     = local.boot

  provisioner "local-exec" {
    when    = destroy
    command = "true"
  }
}

locals {
  boot = templatefile("${path.module}/boot.sh", {})
  zone = aws_instance.guarded.availability_zone
}

resource "aws_ebs_volume" "loose" {
  availability_zone = "us-east-1a"
  size              = 1
}

resource "aws_volume_attachment" "loose" {
  device_name = "/dev/sdh"
  volume_id   = aws_ebs_volume.loose.id
  instance_id = aws_instance.loose.id
}

# Terraform rejects a plan that replaces either of the next two instances.
resource "aws_instance" "precious" {
  ami           = var.ami_new
  instance_type = "t3.micro"

  lifecycle {
    prevent_destroy = true
    ignore_changes  = [ami]
  }
}

resource "aws_instance" "guarded" {
  ami           = var.ami_new
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id

  lifecycle {
    ignore_changes = [ami]
  }
}

resource "aws_ebs_volume" "guarded" {
  availability_zone = local.zone
  size              = 1

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_volume_attachment" "guarded" {
  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.guarded.id
  instance_id = aws_instance.guarded.id
}

resource "aws_instance" "rotatord_parked" {
  for_each = {}

  ami           = "ami-00000000"
  instance_type = "t3.micro"

  lifecycle {
    prevent_destroy = true
  }
}

output "address" {
  value = aws_instance.sound["a"].private_ip
}

output "network" {
  value = aws_vpc.main.id
}
