resource "aws_route53_zone" "internal" {
  name = "db.internal"

  vpc {
    vpc_id = aws_vpc.main.id
  }
}

# A dependent: it follows its member to the new instance in the same batch.
resource "aws_route53_record" "db" {
  for_each = var.members

  zone_id = aws_route53_zone.internal.zone_id
  name    = each.key
  type    = "A"
  ttl     = 10
  records = [aws_instance.db[each.key].private_ip]
}
