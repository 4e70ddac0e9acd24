variable "env" {
  type = string
}

variable "ami" {
  type = map(string)
}

resource "aws_instance" "wiki" {
  ami           = lookup(var.ami, var.env) # bumped by hand
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.main.id
  private_ip    = "10.0.1.20"

  # The only copy of the pages.
  ebs_block_device {
    device_name = "/dev/xvdj"
    volume_size = 200 # grown twice
    volume_type = "gp2"
  }

  tags = { Name = "wiki" }
}
