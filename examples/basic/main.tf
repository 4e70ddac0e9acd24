terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.100"
    }
  }
}

provider "aws" {
  region = var.region
}

resource "aws_instance" "db" {
  for_each = var.members

  # A member stays on its old AMI until rotatord takes it out of db_ami_old.
  ami           = lookup(var.db_ami_old, each.key, var.db_ami_new)
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.db[each.value].id

  iam_instance_profile = aws_iam_instance_profile.db.name

  user_data = templatefile("${path.module}/boot.sh.tftpl", {
    volume_id = aws_ebs_volume.data[each.key].id
  })

  tags = { Name = "db-${each.key}" }

  lifecycle {
    # A checkout with last month's tfvars must replace nothing. rotatord asks for each replacement.
    ignore_changes = [ami]
  }
}

resource "aws_ebs_volume" "data" {
  for_each = var.members

  # From the subnet: a zone taken from the instance would replace the volume with it.
  availability_zone = aws_subnet.db[each.value].availability_zone
  size              = 20
  type              = "gp3"

  tags = { Name = "db-${each.key}-data" }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_volume_attachment" "data" {
  for_each = var.members

  device_name = "/dev/sdf"
  volume_id   = aws_ebs_volume.data[each.key].id
  instance_id = aws_instance.db[each.key].id

  # rotatord stops the instance itself. This protects a replacement made by hand.
  stop_instance_before_detaching = true
}

# The surge strategy keeps a member's old instance at this address until the new
# one is healthy. Meanwhile prevent_destroy fails any plan that would destroy it.
resource "aws_instance" "rotatord_parked" {
  for_each = {}

  ami           = "ami-00000000"
  instance_type = "t3.micro"

  lifecycle {
    prevent_destroy = true
  }
}
