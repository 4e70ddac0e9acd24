fleet "db" {
  terraform {
    dir       = "."
    instances = ["aws_instance.db[*]"]
  }

  tfvars {
    file = "terraform.tfvars"
    new  = "db_ami_new"
    old  = "db_ami_old"
  }

  image {
    ssm_parameter = "/golden/db"
  }

  rollout {
    strategy = "replace"
  }

  health {
    interval = "1s"
    check "mounted" { ssm = ["mountpoint -q /data"] }
  }

  # EC2 cuts the power a few minutes into a stop, so the database goes down first.
  # Put its unit in the place of db.service.
  hook "before_stop" {
    ssm = [
      "if systemctl cat db.service >/dev/null 2>&1; then systemctl stop db.service; fi",
      "if mountpoint -q /data; then umount /data; fi",
    ]
  }
}
