db_ami_new = "ami-0123456789abcdef0"
db_ami_old = {}
