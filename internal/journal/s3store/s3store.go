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
	return journal.OpenShared(b, settings.Lease, stateDir)
}

type bucket struct {
	client       *s3.Client
	name, prefix string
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
		return nil, "", explain(err)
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
	return explain(err)
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func explain(err error) error {
	switch code(err) {
	case "AccessDenied":
		return fmt.Errorf("%w; the store needs s3:GetObject and s3:PutObject on its prefix, and s3:ListBucket on the bucket", err)
	case "NoSuchBucket":
		return fmt.Errorf("%w; create the bucket, or correct its name in the store block", err)
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		return fmt.Errorf("%w; give the bucket's region in the store's aws block", err)
	case "NotImplemented":
		return fmt.Errorf("%w; the store needs a server that supports If-Match and If-None-Match on PutObject", err)
	}
	return err
}
