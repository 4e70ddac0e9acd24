# What the ssm check and hook of rotatord.hcl need: a role for the members' agent,
# and a way to Systems Manager from subnets without internet access.
# The AMI must start SSM Agent 3.3.40 or later, as Amazon Linux 2023 does.

resource "aws_iam_role" "db" {
  name_prefix = "db-"

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}

resource "aws_iam_role_policy" "agent" {
  name = "ssm-agent"
  role = aws_iam_role.db.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect = "Allow"
      Action = [
        "ssm:ListInstanceAssociations",
        "ssm:UpdateInstanceInformation",
        "ssmmessages:CreateControlChannel",
        "ssmmessages:CreateDataChannel",
        "ssmmessages:OpenControlChannel",
        "ssmmessages:OpenDataChannel",
      ]
      Resource = "*"
    }]
  })
}

# Endpoints and members are both in the VPC's default security group, which admits
# itself. If you give the members another, let it reach these on port 443.
# AWS bills each endpoint by the hour, for each zone.
resource "aws_vpc_endpoint" "ssm" {
  for_each = toset(["ssm", "ssmmessages"])

  vpc_id              = aws_vpc.main.id
  service_name        = "com.amazonaws.${var.region}.${each.key}"
  vpc_endpoint_type   = "Interface"
  subnet_ids          = [for subnet in aws_subnet.db : subnet.id]
  private_dns_enabled = true
}

resource "aws_iam_instance_profile" "db" {
  name = aws_iam_role.db.name
  role = aws_iam_role.db.name

  # An agent that cannot register at boot waits long before it tries again.
  depends_on = [aws_iam_role_policy.agent, aws_vpc_endpoint.ssm]
}
