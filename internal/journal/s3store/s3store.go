// Package s3store keeps journals and leases in an S3 bucket, where several
// hosts share them. Every write is conditional, and nothing is ever deleted.
package s3store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
)

// requestTimeout bounds one call with its retries. The SDK sets no limit of its own.
const requestTimeout = 30 * time.Second

// Open returns the store that the settings describe, without calling S3. The
// journals in stateDir are carried over as journal.OpenShared says.
func Open(cfg aws.Config, settings config.S3Store, stateDir string) (*journal.Store, error) {
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.UsePathStyle = settings.UsePathStyle
		o.DisableLogOutputChecksumValidationSkipped = true // it would write to the terminal
	})
	b := &bucket{client: client, name: settings.Bucket, prefix: strings.Trim(settings.Prefix, "/")}
	switch {
	case settings.KMSKeyID != "":
		b.encryption, b.kmsKey = types.ServerSideEncryptionAwsKms, &settings.KMSKeyID
	case settings.Encrypt:
		b.encryption = types.ServerSideEncryptionAes256
	}
	return journal.OpenShared(b, settings.Lease, stateDir)
}

type bucket struct {
	client       *s3.Client
	name, prefix string
	encryption   types.ServerSideEncryption // empty: the bucket's default
	kmsKey       *string
}

func (b *bucket) key(name string) string  { return path.Join(b.prefix, name) }
func (b *bucket) Path(name string) string { return "s3://" + b.name + "/" + b.key(name) }

func (b *bucket) Get(ctx context.Context, name string) ([]byte, journal.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.key(name))})
	if code(err) == "NoSuchKey" {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", explain(err, readNeeds)
	}
	content, err := io.ReadAll(out.Body)
	if err := errors.Join(err, out.Body.Close()); err != nil {
		return nil, "", err
	}
	if aws.ToString(out.ETag) == "" {
		return nil, "", errors.New("the server sent no ETag, and the store needs one for conditional writes")
	}
	return content, journal.Version(*out.ETag), nil
}

func (b *bucket) Put(ctx context.Context, name string, content []byte, replaces journal.Version) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	in := &s3.PutObjectInput{
		Bucket: &b.name, Key: new(b.key(name)),
		Body: bytes.NewReader(content), ContentType: new("application/json"),
		ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey,
	}
	if replaces == "" {
		in.IfNoneMatch = new("*")
	} else {
		in.IfMatch = new(string(replaces))
	}
	_, err := b.client.PutObject(ctx, in)
	switch code(err) {
	// The condition failed; a rival write was in flight; the object was removed.
	case "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey":
		return journal.ErrConflict
	}
	return explain(err, b.writeNeeds())
}

const readNeeds = "reading needs s3:GetObject on the store's prefix, s3:ListBucket on the bucket, and kms:Decrypt if a KMS key encrypts it"

// writeNeeds lists the causes of a denied write, which S3 does not tell apart.
func (b *bucket) writeNeeds() string {
	const put = "writing needs s3:PutObject on the store's prefix"
	switch b.encryption {
	case types.ServerSideEncryptionAwsKms:
		return put + ", and kms:GenerateDataKey and kms:Decrypt on the key; if the bucket's policy demands a certain key, kms_key_id must be its ARN, and if it demands AES256, set encrypt = true instead"
	case types.ServerSideEncryptionAes256:
		return put + "; encrypt = true asks for AES256, so if the bucket's policy demands a KMS key, set kms_key_id in the store block"
	}
	return put + ", and kms:GenerateDataKey if the bucket's default is a KMS key; if its policy demands an encryption header, set encrypt = true or kms_key_id in the store block"
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func explain(err error, needs string) error {
	switch code(err) {
	case "AccessDenied":
		return fmt.Errorf("%w; %s", err, needs)
	case "KMS.NotFoundException", "KMS.DisabledException", "KMS.KMSInvalidStateException":
		return fmt.Errorf("%w; the key, which is kms_key_id or the bucket's default, must be enabled and in the bucket's region", err)
	case "NoSuchBucket":
		return fmt.Errorf("%w; create the bucket, or correct its name in the store block", err)
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		return fmt.Errorf("%w; give the bucket's region in the store's aws block", err)
	case "NotImplemented":
		return fmt.Errorf("%w; the store needs a server that supports If-Match and If-None-Match on PutObject, and encryption if the store block asks for it", err)
	}
	return err
}
