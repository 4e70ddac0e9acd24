package dryrun

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/rotatord/rotatord/internal/guard"
)

// keyUse is a KMS key, and the disks of a member that are under it.
type keyUse struct{ key, disks string }

const (
	dataVolumes = "its data"
	newDisks    = "a disk of its new instance"
	presentRoot = "its present root disk"
)

// unusable has the states in which a key decrypts nothing.
var unusable = map[string]string{
	"Disabled":               "is disabled",
	"PendingDeletion":        "is pending deletion",
	"PendingReplicaDeletion": "is pending deletion",
	"PendingImport":          "has no key material",
	"Unavailable":            "is in a key store that is disconnected",
}

// keysOf has each key once, with the use that matters most.
func (f *facts) keysOf(m *Member) (uses []keyUse) {
	add := func(key, disks string) {
		if key != "" && !slices.ContainsFunc(uses, func(u keyUse) bool { return u.key == key }) {
			uses = append(uses, keyUse{key, disks})
		}
	}
	for _, a := range m.Attachments {
		add(f.disks[a.VolumeID].Key, dataVolumes)
	}
	if m.Next != nil {
		for _, disk := range m.Next.Launch.Disks {
			add(disk.Key, newDisks)
		}
	}
	// An undo needs this one. So does the new root, most likely, if its key comes from the image or the account.
	add(f.disks[f.volumeAt(m, "")].Key, presentRoot)
	return uses
}

func (f *facts) judgeKeys() (found []guard.Finding) {
	for i := range f.tried {
		m := &f.tried[i]
		for _, use := range f.keysOf(m) {
			var finding guard.Finding
			switch k := f.keys[use.key]; {
			case k.answer.Code == "NotFoundException" || unusable[k.State] != "":
				finding = keyUnusable(use, k.Key)
			case k.AWSManaged || k.answer.allowed():
				continue
			default:
				finding = f.keyNotTried(use, k)
			}
			finding.Address = m.Address
			found = append(found, finding)
		}
	}
	return found
}

func keyUnusable(use keyUse, k Key) guard.Finding {
	outcome := map[string]string{
		dataVolumes: "once detached, its volumes could be attached to neither instance",
		newDisks:    "that instance could not start",
		presentRoot: "an undo could not start its instance again, and a new root disk under the same key would fail too",
	}
	finding := guard.Finding{
		Name: guard.KeyUnusable,
		// To rotate may be the very way to leave that key behind.
		Warning: use.disks == presentRoot,
		Cause:   fmt.Sprintf("%s is under the KMS key %s, which %s, so %s", use.disks, use.key, cmp.Or(unusable[k.State], "does not exist"), outcome[use.disks]),
	}
	parsed, _ := arn.Parse(k.ARN) // Only a key that is gone has none, and no command helps it.
	command := func(name string) string {
		return fmt.Sprintf("aws kms %s --region %s --key-id %s", name, parsed.Region, k.ARN)
	}
	switch {
	case k.State == "Disabled":
		finding.Fix, finding.Snippet = "Enable the key", command("enable-key")
	case k.State == "PendingDeletion" || k.State == "PendingReplicaDeletion":
		finding.Fix, finding.Snippet = "Cancel the deletion, and enable the key", command("cancel-key-deletion")+"\n"+command("enable-key")
	case k.State == "PendingImport":
		finding.Fix = "Import the key's material again"
	case k.State == "Unavailable":
		finding.Fix = "Connect the key store again"
	case use.disks == dataVolumes:
		finding.Fix = "Do not stop the instance: only it can still read the data. Copy the files to a volume under another key"
	default:
		finding.Fix = "Name a key that exists in the kms_key_id of the instance's disks"
	}
	return finding
}

func (f *facts) keyNotTried(use keyUse, k keyFacts) guard.Finding {
	var why string
	switch {
	case k.unasked:
		why = "KMS did not answer"
	case k.answer.denied() && k.action == "":
		why = "AWS denies kms:DescribeKey"
	case k.answer.denied():
		why = fmt.Sprintf("AWS denies %s when rotatord asks, as it should if a policy allows that only through EC2", k.action)
	case k.answer == Answer{}:
		why = "the endpoint of KMS ignores DryRun"
	default:
		why = "KMS answered " + k.answer.String()
	}
	return guard.Finding{
		Name: guard.KeyNotTried, Warning: true,
		Cause: fmt.Sprintf("%s is under the KMS key %s, and the right to use it could not be tried: %s. Without that right, a member that was stopped would not come back", use.disks, use.key, why),
		Fix: "Unless AWS manages the key, see that the role's policy and the key's allow kms:CreateGrant, kms:Decrypt, kms:DescribeKey, " +
			"kms:GenerateDataKeyWithoutPlaintext and kms:ReEncrypt* through EC2, as rotate.json does. Then accept this in the fleet's block",
		Snippet: f.settings.Accept.Line(guard.Acceptance{Name: guard.KeyNotTried}),
	}
}
