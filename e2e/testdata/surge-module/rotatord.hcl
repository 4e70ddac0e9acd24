fleet "db" {
  terraform {
    dir           = "."
    instances     = ["module.db[*].aws_instance.this"]
    allow_changes = ["module.db[*].terraform_data.announce"]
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
    strategy = "surge"
  }

  health {
    interval = "1s"
    check "mounted" { ssm = ["mountpoint -q /data"] }
  }
}
