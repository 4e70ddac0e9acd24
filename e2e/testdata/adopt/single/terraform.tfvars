env = "prod"

ami = {
  staging = "ami-0aaaaaaa"
  prod    = "ami-0123456789abcdef0" # the one that works
}
