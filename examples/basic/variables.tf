variable "db_ami_new" {
  description = "The AMI of every member that db_ami_old does not list. rotatord writes it."
  type        = string
}

variable "db_ami_old" {
  description = "Members that wait for their turn, and the AMI that each still runs. rotatord writes it."
  type        = map(string)
  default     = {}
}

variable "members" {
  description = "The key of each member, and the letter of its availability zone."
  type        = map(string)
  default     = { a = "a", b = "b", c = "c" }
}

variable "region" {
  description = "The region of the fleet."
  type        = string
  default     = "us-east-1"
}
