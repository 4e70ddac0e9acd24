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

// DryRunKey asks KMS whether it would allow a call like the one that EC2 makes for a volume.
func (c *Client) DryRunKey(ctx context.Context, action dryrun.KeyAction, keyARN, account string) (dryrun.Answer, error) {
	dry, volume := aws.Bool(true), map[string]string{"aws:ebs:id": "dry-run"}
	key, err := arn.Parse(keyARN)
	switch {
	case err != nil:
	case action == dryrun.Grant:
		_, err = c.kms().CreateGrant(ctx, &kms.CreateGrantInput{
			DryRun: dry, KeyId: &keyARN,
			GranteePrincipal: aws.String(arn.ARN{Partition: key.Partition, Service: "iam", AccountID: account, Resource: "root"}.String()),
			Operations:       []types.GrantOperation{types.GrantOperationDecrypt},
			// No volume has this id, so the grant would open nothing even if it were made.
			Constraints: &types.GrantConstraints{EncryptionContextSubset: volume},
		})
	default:
		_, err = c.kms().GenerateDataKeyWithoutPlaintext(ctx, &kms.GenerateDataKeyWithoutPlaintextInput{
			DryRun: dry, KeyId: &keyARN, NumberOfBytes: aws.Int32(64), EncryptionContext: volume,
		})
	}
	return answerOf(string(action), err)
}
