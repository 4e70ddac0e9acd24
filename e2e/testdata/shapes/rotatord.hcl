fleet "db" {
  terraform {
    dir       = "."
    workspace = "blue"
    instances = ["module.cluster.module.node[*].aws_instance.this[0]"]
  }

  tfvars {
    file = "terraform.tfvars"
    new  = "ami.blue"
  }

  image {
    ssm_parameter = "/golden/db"
  }

  rollout {
    canary     = 0
    batch_size = 2
  }

  health {
    interval = "1s"
  }
}
