terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "instance_id" {
  type = string
}

variable "volume_ids" {
  type = map(string)
}

resource "aws_volume_attachment" "this" {
  for_each = { none = "/dev/sdf", skip = "/dev/sdg", force = "/dev/sdh", stop = "/dev/sdi" }

  device_name = each.value
  instance_id = var.instance_id
  volume_id   = var.volume_ids[each.key]

  skip_destroy                   = each.key == "skip"
  force_detach                   = each.key == "force"
  stop_instance_before_detaching = each.key == "stop"
}
