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
}
