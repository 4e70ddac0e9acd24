terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

provider "aws" {}

variable "db_ami_new" { type = string }
variable "db_ami_old" { type = map(string) }

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "db" {
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1a"
  cidr_block        = "10.0.0.0/24"
}

resource "aws_lb_target_group" "db" {
  name     = "db"
  port     = 5432
  protocol = "TCP"
  vpc_id   = aws_vpc.main.id
}

module "db" {
  source   = "./member"
  for_each = toset(["a"])

  name      = "db-${each.key}"
  ami       = lookup(var.db_ami_old, each.key, var.db_ami_new)
  subnet_id = aws_subnet.db.id
  zone      = aws_subnet.db.availability_zone
  group     = aws_lb_target_group.db.arn
}

resource "aws_instance" "rotatord_parked" {
  for_each = {}

  ami           = "ami-00000000"
  instance_type = "t3.micro"

  lifecycle {
    prevent_destroy = true
  }
}
