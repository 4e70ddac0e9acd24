# Every setting, none at its default.
state_dir      = "/var/lib/rotatord"
metrics_listen = "127.0.0.1:9464"
max_parallel   = 2

slack {
  token_file = "${credentials}/slack"
  channel    = "C01"
  api_url    = "http://127.0.0.1:8080/"
}

store "s3" {
  bucket         = "ops"
  prefix         = "rotatord/"
  use_path_style = true
  encrypt        = true
  kms_key_id     = "alias/ops"
  lease          = "90s"
  aws { profile = "ops" }
}

fleet "db" {
  schedule  = "0 3 * * TUE"
  time_zone = "Europe/Berlin"
  freeze    = ["2027-12-20..2028-01-02"]
  window {
    days = ["mon-thu"]
    from = "22:00"
    to   = "05:00"
  }

  aws {
    region   = "eu-central-1"
    role_arn = "arn:aws:iam::123456789012:role/rotatord"
  }
  terraform {
    dir                = "/srv/infra"
    instances          = ["module.db[*].aws_instance.this[0]"]
    binary             = "bin/tofu"
    workspace          = "prod"
    var_files          = ["env/prod.tfvars"]
    allow_changes      = ["terraform_data.notify[*]"]
    disposable_devices = ["/dev/sdb", "instance-store"]
    apply_timeout      = "1h"
    plan_timeout       = "2h"
  }
  tfvars {
    file = "env/prod.tfvars"
    new  = "ami.prod"
  }
  image {
    owners  = ["099720109477"]
    name    = "db-*"
    tags    = { Tested = true }
    min_age = "7d12h"
    deny    = ["ami-0123abcd"]
  }
  service "etcd" {
    port          = 12379
    timeout       = "2s"
    username      = "rotatord"
    password_file = "${credentials}/etcd"
    tls {
      ca_file     = "ca.pem"
      cert_file   = "/etc/ssl/client.pem"
      key_file    = "${credentials}/key"
      server_name = "db.internal"
    }
  }
  rollout {
    strategy       = "surge"
    canary         = 0
    batch_size     = "25%"
    bake           = "15m"
    snapshot       = false
    keep_snapshots = 5
    on_failure     = "halt"
    approval       = "canary"
    on_retirement  = "replace"
    skip           = [3]
    last           = ["a"]
    last_command   = ["./leader.sh"]
  }
  health {
    timeout  = "20m"
    interval = "1s"
    passes   = 3
    check "mounted" { ssm = ["test -d $${DATA}"] }
    check "api" { http = "http://${member.private_ip}/ready" }
    check "port" { tcp = "${member.private_ip}:5432" }
    check "quorum" {
      command = ["./quorum.sh"]
      timeout = "30s"
    }
    gate "quorum" {
      http         = "https://db.internal/"
      headers      = { x-role = "ops" }
      header_files = { Authorization = "${credentials}/api" }
      condition    = json.lag < 10
      tls {}
    }
  }
  hook "after_attach" {
    ssm     = ["mount /data"]
    timeout = "1m"
  }
  hook "before_stop" { command = ["./hand-over.sh"] }
  hook "before_rotation" { command = ["./silence.sh"] }
  hook "after_rotation" { command = ["./unsilence.sh"] }
  git {
    remote = "upstream"
    branch = "release"
    review = true
  }
}
