package s3

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

func TestTheManualsPolicy(t *testing.T) {
	if !strings.Contains(s3server.Program(), "minio") {
		t.Skip("it takes MinIO's token service")
	}
	manual, err := os.ReadFile("../../docs/s3.md")
	if err != nil {
		t.Fatal(err)
	}
	policy := string(regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(manual)[1])
	underPolicy := func(s *site) *store {
		cfg := s.server.Config()
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(*cfg), "arn:aws:iam::0:role/trainer", func(o *stscreds.AssumeRoleOptions) {
			o.Policy = new(strings.NewReplacer("ckpt", s.bucket, "runs/", s.prefix).Replace(policy))
		}))
		return s.open(Options{Config: cfg})
	}
	onOneServer(t, map[string]func(*site){
		"it allows all that a job does": func(s *site) {
			s.store = underPolicy(s)
			version, err := s.swap("", "one")
			s.ok(err)
			_, err = s.swap(version, "two")
			s.ok(err)
			s.abandon("resumed", large(1))
			s.abandon("aborted", large(1))
			s.ok(s.create("resumed", large(1)))
			s.wantObject("resumed", large(1))
			view := s.store.WithUnfinished()
			s.ok(view.Remove(s.Context(), s.list(view, "")...))
			s.wantStored()
			s.wantAdvice()
		},
		"it allows nothing elsewhere": func(s *site) {
			elsewhere := underPolicy(s)
			elsewhere.prefix = "elsewhere/"
			s.fails(elsewhere.Create(s.Context(), "a", tier.Bytes(nil)), tier.ErrDenied)
		},
	})
}
