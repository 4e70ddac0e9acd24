package journal_test

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/journal/s3store"
)

// fakeS3 serves GetObject and conditional PutObject for the bucket "ops".
type fakeS3 struct {
	url     string
	mu      sync.Mutex
	objects map[string][]byte
	// lose is how many writes succeed and still answer with an error.
	lose int
	// demands is the encryption and the key without which the bucket's policy denies a write.
	demands [2]string
}

func newFakeS3(t *testing.T) *fakeS3 {
	s := &fakeS3{objects: map[string][]byte{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *fakeS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	content, exists := s.objects[r.URL.Path]
	etag := fmt.Sprintf(`"%x"`, md5.Sum(content))
	match, noneMatch := r.Header.Get("If-Match"), r.Header.Get("If-None-Match")
	switch {
	case !strings.HasPrefix(r.URL.Path, "/ops/"):
		fail(http.StatusNotFound, "NoSuchBucket")
	case !exists && (r.Method == http.MethodGet || match != ""):
		fail(http.StatusNotFound, "NoSuchKey")
	case r.Method == http.MethodGet:
		w.Header().Set("ETag", etag)
		_, _ = w.Write(content)
	case s.demands != [2]string{r.Header.Get("X-Amz-Server-Side-Encryption"), r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")}:
		fail(http.StatusForbidden, "AccessDenied")
	case err != nil || r.Method != http.MethodPut || match == "" && noneMatch != "*":
		fail(http.StatusBadRequest, "OnlyConditionalWritesAreExpected")
	case exists && match != etag:
		fail(http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		s.objects[r.URL.Path] = body
		if s.lose > 0 {
			s.lose--
			fail(http.StatusInternalServerError, "InternalError")
		}
	}
}

func (s *fakeS3) open(t *testing.T, bucket string, adjust ...func(*config.S3Store)) *journal.Store {
	cfg := aws.Config{
		Region: "us-east-1", BaseEndpoint: &s.url,
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		Retryer:     func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}
	settings := config.S3Store{Bucket: bucket, Prefix: "/team/", UsePathStyle: true, Lease: 6 * time.Second}
	for _, change := range adjust {
		change(&settings)
	}
	return must(s3store.Open(cfg, settings, t.TempDir()))
}

func TestS3RecognisesAWriteWhoseAnswerWasLost(t *testing.T) {
	s3 := newFakeS3(t)
	s3.lose = 3 // the lease, the save and the release
	store := s3.open(t, "ops")
	lease := must(store.Lock(t.Context(), "state", "a"))
	ok(t, store.Fleet("db").Save(lease.Context(), &journal.Rotation{ID: "r1"}))
	ok(t, lease.Release())

	same(t, must(store.Fleet("db").Load(t.Context())).ID, "r1")
	s3.mu.Lock()
	defer s3.mu.Unlock()
	same(t, s3.lose, 0)
	contains(t, string(s3.objects["/ops/team/fleets/db/rotation.json"]), `"id": "r1"`)
}

func TestAMissingBucketIsNotAnEmptyJournal(t *testing.T) {
	_, err := newFakeS3(t).open(t, "typo").Fleet("db").Load(t.Context())
	contains(t, fmt.Sprint(err), "s3://typo/team/fleets/db/rotation.json", "create the bucket")
}

func TestEveryWriteAsksForTheEncryptionThatIsSet(t *testing.T) {
	for _, tt := range []struct {
		demands    [2]string
		wrong, fit config.S3Store
		hint       string
	}{
		{[2]string{"AES256"}, config.S3Store{}, config.S3Store{Encrypt: true}, "set encrypt = true or kms_key_id"},
		{[2]string{"aws:kms", "key-1"}, config.S3Store{Encrypt: true}, config.S3Store{KMSKeyID: "key-1"}, "set kms_key_id"},
		{[2]string{"aws:kms", "key-1"}, config.S3Store{KMSKeyID: "key-2"}, config.S3Store{KMSKeyID: "key-1"}, "kms:GenerateDataKey"},
	} {
		s3 := newFakeS3(t)
		s3.demands = tt.demands
		open := func(with config.S3Store) *journal.Store {
			return s3.open(t, "ops", func(s *config.S3Store) { s.Encrypt, s.KMSKeyID = with.Encrypt, with.KMSKeyID })
		}
		_, err := open(tt.wrong).Lock(t.Context(), "state", "a")
		contains(t, fmt.Sprint(err), "AccessDenied", tt.hint)

		store := open(tt.fit)
		lease := must(store.Lock(t.Context(), "state", "a"))
		ok(t, store.Fleet("db").Save(lease.Context(), &journal.Rotation{ID: "r1"}))
		ok(t, lease.Release())
	}
}
