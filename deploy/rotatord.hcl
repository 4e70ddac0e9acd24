# Settings for the service. Copy this to /etc/rotatord/rotatord.hcl, and run
# `systemctl reload rotatord` after each change. The file holds no secrets, and
# operators must be able to read it.

# The unit's StateDirectory. It holds the journals and the control socket.
state_dir = "/var/lib/rotatord"

# Serves /metrics and /healthz, without authentication.
metrics_listen = "127.0.0.1:9464"

# Fleets that are rotated at once.
max_parallel = 4

# The secret is in /etc/rotatord/slack, which only root needs to read. For a
# webhook, replace both lines with webhook_url_file = "${credentials}/slack".
slack {
  token_file = "${credentials}/slack"
  channel    = "C0123456789"
}

# With a shared store, another host can finish a rotation that this one began.
# store "s3" {
#   bucket = "ops"
#   prefix = "rotatord"
# }

fleet "db" {
  # When to look for a new image, and for EC2's scheduled events. Leave it out
  # to rotate on demand only.
  schedule  = "0 * * * *"
  time_zone = "Europe/Berlin"

  # A batch starts only inside a window, and never on a frozen date.
  window {
    days = ["tue-thu"]
    from = "02:00"
    to   = "05:00"
  }
  freeze = ["2027-12-20..2028-01-02"]

  aws {
    region = "eu-central-1"
  }

  terraform {
    # A checkout that belongs to the user rotatord.
    dir       = "/var/lib/rotatord/infra"
    instances = ["aws_instance.db[*]"]
  }

  tfvars {
    file = "terraform.tfvars"
    new  = "db_ami_new"
    old  = "db_ami_old"
  }

  image {
    ssm_parameter = "/golden/db"
    # Leaves time for a bad image to be withdrawn.
    min_age = "24h"
  }

  # Asks the cluster whether it can spare a member, and moves its leader last.
  # Each credential needs a LoadCredential= line in the unit.
  # service "etcd" {
  #   username      = "rotatord"
  #   password_file = "${credentials}/etcd"
  #   tls { ca_file = "ca.pem" }
  # }

  rollout {
    canary     = 1
    batch_size = 1
    # Each batch must stay healthy this long before the next begins.
    bake       = "10m"
    on_failure = "rollback"

    # "replace" gives a member whose host EC2 retires a new instance, in the next window.
    on_retirement = "warn"
  }

  health {
    check "mounted" { ssm = ["mountpoint -q /data"] }
    check "api" { http = "http://${member.private_ip}:8080/ready" }

    # For other software: holds the rotation while the cluster cannot spare a member.
    # gate "lag" {
    #   http      = "http://${member.private_ip}:8080/cluster"
    #   condition = json.status == "green" && json.lag < 10
    # }
  }

  # Pushes each change of tfvars, so that colleagues' plans stay empty.
  git {
    remote = "origin"
    branch = "main"
  }
}
