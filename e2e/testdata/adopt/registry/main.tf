module "db" {
  source   = "terraform-aws-modules/ec2-instance/aws"
  for_each = toset(["a"])

  name      = "db-${each.key}"
  ami       = "ami-0123456789abcdef0"
  subnet_id = aws_subnet.main.id
}
