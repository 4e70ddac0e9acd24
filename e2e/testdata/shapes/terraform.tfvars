ami = {
  blue  = "ami-0123456789abcdef0"
  green = "ami-0123456789abcdef0" # another workspace's
}
