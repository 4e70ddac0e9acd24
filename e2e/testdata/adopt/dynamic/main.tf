variable "disks" {
  default = { "/dev/sdf" = 10, "/dev/sdg" = 30 }
}

resource "aws_instance" "db" {
  for_each = { a = "gp2" }

  ami           = "ami-0123456789abcdef0"
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id

  dynamic "ebs_block_device" {
    for_each = var.disks
    content {
      device_name           = ebs_block_device.key
      volume_size           = ebs_block_device.value
      volume_type           = each.value
      delete_on_termination = false
    }
  }

  tags = { Name = "db-${each.key}" }
}
