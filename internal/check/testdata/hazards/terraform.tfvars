ami_new = "ami-0123456789abcdef0"
ami_old = {}
