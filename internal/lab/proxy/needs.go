package proxy

import (
	"cmp"
	"strings"
)

// need is a permission that a call takes.
type need struct {
	action   string // "ec2:StopInstances"
	kind, id string // of the resource: "instance" and "i-1", or "*" for one to come; empty if not judged
	within   string // the EC2 action that takes it on its caller's behalf
}

// s3Permissions lists the S3 actions that IAM knows under another name.
var s3Permissions = map[string]string{
	"HeadObject": "GetObject", "HeadBucket": "ListBucket", "ListObjects": "ListBucket", "DeleteObjects": "DeleteObject",
}

var kindsByPrefix = map[string]string{"i": "instance", "vol": "volume", "snap": "snapshot"}

func (c Call) needs() []need {
	switch action := c.Service + ":" + c.Action; {
	case c.Service == "s3":
		return []need{{action: "s3:" + cmp.Or(s3Permissions[c.Action], c.Action)}}
	case c.Service != "ec2" || c.reads():
		return []need{{action: action}}
	default:
		return append(c.ownNeeds(action), c.impliedNeeds()...)
	}
}

// ownNeeds has the action once for each resource that it touches.
func (c Call) ownNeeds(action string) (needs []need) {
	ids := append(c.List("InstanceId"), c.Params.Get("InstanceId"), c.Params.Get("VolumeId"), c.Params.Get("SnapshotId"))
	switch c.Action {
	case "RunInstances":
		for _, kind := range []string{"instance", "volume", "network-interface", "subnet", "security-group", "image"} {
			needs = append(needs, need{action: action, kind: kind, id: "*"})
		}
	case "CreateSnapshot":
		needs = append(needs, need{action: action, kind: "snapshot", id: "*"})
	case "CreateVolume":
		needs = append(needs, need{action: action, kind: "volume", id: "*"})
	case "CreateTags", "DeleteTags":
		ids = c.List("ResourceId")
	}
	for _, id := range ids {
		if prefix, _, _ := strings.Cut(id, "-"); id != "" {
			needs = append(needs, need{action: action, kind: cmp.Or(kindsByPrefix[prefix], prefix), id: id})
		}
	}
	if len(needs) == 0 {
		return []need{{action: action}}
	}
	return needs
}

// impliedNeeds are those of other actions.
func (c Call) impliedNeeds() (needs []need) {
	for _, kind := range c.each("TagSpecification.%d.ResourceType") {
		needs = append(needs, need{"ec2:CreateTags", kind, "*", c.Action})
	}
	if c.role != "" {
		needs = append(needs, need{"iam:PassRole", "role", c.role, c.Action})
	}
	// EC2 turns to KMS only once it acts.
	if c.key != "" && !c.IsDryRun() {
		needs = append(needs, need{"kms:CreateGrant", "key", c.key, c.Action}, need{"kms:Decrypt", "key", c.key, c.Action})
		if c.Action != "AttachVolume" {
			needs = append(needs, need{"kms:GenerateDataKeyWithoutPlaintext", "key", c.key, c.Action})
		}
	}
	return needs
}

// resolve gives a call the role that it passes and the key that it uses, from the calls that set them up.
func (p *Proxy) resolve(c *Call) {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	switch c.Action {
	case "RunInstances":
		profile := c.Params.Get("IamInstanceProfile.Name")
		c.role, c.key = cmp.Or(p.model.roles[profile], profile), c.Params.Get("BlockDeviceMapping.1.Ebs.KmsKeyId")
	case "CreateVolume":
		c.key = c.Params.Get("KmsKeyId")
	case "AttachVolume":
		if v := p.model.volumes[c.Params.Get("VolumeId")]; v != nil {
			c.key = v.key
		}
	}
}
