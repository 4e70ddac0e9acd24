package cloud

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/rotatord/rotatord/internal/config"
)

const (
	// appID marks rotatord's calls and role sessions in CloudTrail.
	appID = "rotatord"
	// attemptTimeout turns a connection that hangs into a retry.
	attemptTimeout = 30 * time.Second
	// roleDuration is the longest session that every role grants, chained ones too.
	roleDuration = time.Hour
	// renewEarly keeps a request from being signed with credentials about to expire.
	renewEarly = 5 * time.Minute
)

// LoadConfig resolves an aws block through the SDK's chain. It makes no call:
// credentials are fetched on first use, and renewed as they expire.
func LoadConfig(ctx context.Context, settings config.AWS) (aws.Config, error) {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }
	cfg, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(settings.Region),
		awsconfig.WithSharedConfigProfile(settings.Profile),
		awsconfig.WithAppID(appID),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(attemptTimeout)),
		awsconfig.WithCredentialsCacheOptions(early),
		awsconfig.WithLogger(logging.Nop{}), // the default writes into the progress display
	)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return aws.Config{}, errors.New("no AWS region is set; add region to the aws block, or set AWS_REGION")
	}
	if own, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		cfg.HTTPClient = httpClients.share(own)
	}
	cfg.Retryer = newRetryer

	if settings.RoleARN != "" {
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), settings.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = appID
			o.Duration = roleDuration
		})
		cfg.Credentials = aws.NewCredentialsCache(role, early)
	}
	return cfg, nil
}

// httpClients lets all fleets use one pool of connections. Left alone, the SDK
// gives each service client of each fleet a transport of its own.
var httpClients clientPool

// clientPool holds one HTTP client for each set of trusted certificates, which
// is all that a profile can change about it.
type clientPool struct {
	mu      sync.Mutex
	byRoots map[*x509.CertPool]aws.HTTPClient
}

func (p *clientPool) share(own *awshttp.BuildableClient) aws.HTTPClient {
	var roots *x509.CertPool
	if tls := own.GetTransport().TLSClientConfig; tls != nil {
		roots = tls.RootCAs
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for known, client := range p.byRoots {
		if known.Equal(roots) {
			return client
		}
	}
	if p.byRoots == nil {
		p.byRoots = map[*x509.CertPool]aws.HTTPClient{}
	}
	p.byRoots[roots] = own.Freeze()
	return p.byRoots[roots]
}
