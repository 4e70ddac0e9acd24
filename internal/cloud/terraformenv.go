package cloud

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/rotatord/rotatord/internal/config"
)

// outranking lists the variables that the SDKs would prefer to the endpoint.
var outranking = []string{
	"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY",
	"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_DEFAULT_PROFILE",
	"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME",
	"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
}

// TerraformEnv returns what Terraform needs on top of os.Environ() to act where
// and as whom cfg does. An entry with an empty value unsets its variable. Call
// release once no Terraform runs any more; ctx does not bound that time.
//
// With a profile or a role, Terraform fetches cfg's own credentials from a
// loopback endpoint, as it would in a container. Keys in its environment could
// not be renewed during an apply, and keys in a file would outlive a crash.
func TerraformEnv(ctx context.Context, settings config.AWS, cfg aws.Config) (env []string, release func(), err error) {
	env = []string{"AWS_REGION=" + cfg.Region, "AWS_DEFAULT_REGION=" + cfg.Region}
	if settings.Profile == "" && settings.RoleARN == "" {
		return env, func() {}, nil
	}

	profiles, err := writeProfiles(settings.Profile, cfg.Region)
	if err != nil {
		return nil, nil, fmt.Errorf("preparing an AWS profile for Terraform: %w", err)
	}
	// The file holds no secret, so one that stays behind does no harm.
	removeProfiles := func() { _ = os.Remove(profiles) }

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		removeProfiles()
		return nil, nil, fmt.Errorf("listening on loopback to give Terraform its credentials: %w", err)
	}
	endpoint := credentialsEndpoint{token: rand.Text(), source: cfg.Credentials}
	server := &http.Server{
		Handler:           endpoint,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	// Should serving fail, Terraform reports that it got no credentials.
	go func() { _ = server.Serve(listener) }()

	for _, name := range outranking {
		env = append(env, name+"=")
	}
	env = append(env,
		"AWS_CONFIG_FILE="+profiles,
		"AWS_PROFILE="+terraformProfile,
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://"+listener.Addr().String()+"/",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN="+endpoint.token,
	)
	return env, func() {
		_ = server.Close()
		_ = listener.Close() // in case Serve has not begun
		removeProfiles()
	}, nil
}

// credentialsEndpoint speaks the SDKs' container credentials protocol. Every
// local user can connect to it, hence the token.
type credentialsEndpoint struct {
	token  string
	source aws.CredentialsProvider
}

type credentialsAnswer struct {
	AccessKeyID     string    `json:"AccessKeyId,omitempty"`
	SecretAccessKey string    `json:"SecretAccessKey,omitempty"`
	Token           string    `json:"Token"`
	Expiration      time.Time `json:"Expiration,omitzero"`
	Code            string    `json:"code,omitempty"`
	Message         string    `json:"message,omitempty"`
}

func (e credentialsEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, answer := e.answer(r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // a client that has gone cannot be told
}

func (e credentialsEndpoint) answer(r *http.Request) (int, credentialsAnswer) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(e.token)) != 1 {
		return http.StatusUnauthorized, credentialsAnswer{Code: "Unauthorized", Message: "the token is missing or wrong"}
	}
	creds, err := e.source.Retrieve(r.Context())
	if err != nil {
		return http.StatusBadGateway, credentialsAnswer{Code: "NoCredentials", Message: "rotatord got no credentials for the fleet: " + err.Error()}
	}
	if !creds.CanExpire {
		// The AWS CLI, which a provisioner may run, insists on a date.
		creds.Expires = time.Now().Add(roleDuration)
	}
	return http.StatusOK, credentialsAnswer{
		AccessKeyID:     creds.AccessKeyID,
		SecretAccessKey: creds.SecretAccessKey,
		Token:           creds.SessionToken,
		Expiration:      creds.Expires.UTC().Truncate(time.Second),
	}
}
