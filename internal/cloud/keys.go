package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"

	"github.com/rotatord/rotatord/internal/dryrun"
)

// Key describes a KMS key, or returns the answer with which KMS would not.
func (c *Client) Key(ctx context.Context, id string) (dryrun.Key, dryrun.Answer, error) {
	out, err := c.kms().DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: &id})
	if err != nil || out.KeyMetadata == nil {
		answer, err := answerOf("kms:DescribeKey", err)
		return dryrun.Key{}, answer, err
	}
	key := out.KeyMetadata
	return dryrun.Key{ARN: aws.ToString(key.Arn), State: string(key.KeyState), AWSManaged: key.KeyManager == types.KeyManagerTypeAws}, dryrun.Answer{}, nil
}

// DryRunGrant asks KMS whether it would allow a grant like the one that EC2 makes to attach a volume.
func (c *Client) DryRunGrant(ctx context.Context, keyARN, account string) (dryrun.Answer, error) {
	key, err := arn.Parse(keyARN)
	if err == nil {
		_, err = c.kms().CreateGrant(ctx, &kms.CreateGrantInput{
			DryRun: aws.Bool(true), KeyId: &keyARN,
			GranteePrincipal: aws.String(arn.ARN{Partition: key.Partition, Service: "iam", AccountID: account, Resource: "root"}.String()),
			Operations:       []types.GrantOperation{types.GrantOperationDecrypt},
			// No volume has this id, so the grant would open nothing even if it were made.
			Constraints: &types.GrantConstraints{EncryptionContextSubset: map[string]string{"aws:ebs:id": "dry-run"}},
		})
	}
	return answerOf("kms:CreateGrant", err)
}
