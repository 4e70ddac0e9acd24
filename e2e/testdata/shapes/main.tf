terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.100"
    }
  }
}

# The fleet is not where the default provider points.
provider "aws" {
  region = "eu-west-1"
}

provider "aws" {
  alias  = "east"
  region = "us-east-1"
}

variable "ami" {
  type = map(string)
}

variable "volume_ids" {
  description = "Volumes that this state does not manage, by the flag that their attachment has."
  type        = map(string)
}

module "cluster" {
  source    = "./cluster"
  providers = { aws = aws.east }

  ami     = var.ami[terraform.workspace]
  members = ["diskless", "store"]
}

module "disks" {
  source    = "./disks"
  providers = { aws = aws.east }

  instance_id = module.cluster.instance_ids["store"]
  volume_ids  = var.volume_ids
}
