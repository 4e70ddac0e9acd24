# Each member was launched from whatever was current that day.
variable "launched_from" {
  type = map(string)
}

resource "aws_instance" "db" {
  for_each = toset(["a", "b", "c"])

  ami           = var.launched_from[each.key]
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id

  tags = { Name = "db-${each.key}" }

  lifecycle {
    ignore_changes = [ami]
  }
}

resource "aws_ebs_volume" "data" {
  for_each = aws_instance.db

  availability_zone = each.value.availability_zone
  size              = 20
}

resource "aws_volume_attachment" "data" {
  for_each = aws_instance.db

  device_name  = "/dev/sdf"
  volume_id    = aws_ebs_volume.data[each.key].id
  instance_id  = each.value.id
  skip_destroy = true
}
