module "kafka" {
  source = "../modules/node"

  size       = 2
  ami        = "ami-0123456789abcdef0"
  subnet_ids = aws_subnet.main[*].id
  zone_id    = aws_route53_zone.main.zone_id
}
