resource "aws_instance" "node" {
  count = var.size

  ami           = var.ami
  instance_type = "t3.micro"
  subnet_id     = element(var.subnet_ids, count.index)

  tags = { Name = "kafka-${count.index}" }
}

resource "aws_ebs_volume" "log" {
  count = var.size

  availability_zone = element(aws_instance.node.*.availability_zone, count.index)
  size              = 50
}

resource "aws_volume_attachment" "log" {
  count = var.size

  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.log[count.index].id
  instance_id = aws_instance.node[count.index].id
}

resource "aws_eip" "node" {
  count = var.size

  domain   = "vpc"
  instance = aws_instance.node[count.index].id
}

resource "aws_route53_record" "node" {
  count = var.size

  zone_id = var.zone_id
  name    = "node-${count.index}"
  type    = "A"
  ttl     = 10
  records = [aws_instance.node[count.index].private_ip]
}
