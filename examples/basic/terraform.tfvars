# Start with the AMI that the fleet runs today. rotatord keeps both values from then on.
db_ami_new = "ami-0123456789abcdef0"
db_ami_old = {}
