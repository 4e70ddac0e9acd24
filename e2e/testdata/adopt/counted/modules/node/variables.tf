variable "size" {
  type = number
}

variable "ami" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "zone_id" {
  type = string
}
