package checkpoint_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/s3"
)

// These tests run jobs on the real S3 driver and a real server, with shards of several parts.

type s3Site struct {
	*site
	*s3server.Proxy
	t      *testing.T
	server *s3server.Server
	bucket string
	spool  string
}

func (s s3Site) store() tier.Store {
	store, err := s3.Open(s.ctx, "s3://"+s.bucket+"/"+s.bucket, s3.Options{Config: s.Config()})
	s.ok(err)
	s.t.Cleanup(func() { s.ok(store.Close()) })
	return store
}

func (s s3Site) config(c *checkpoint.Config) {
	c.Store, c.Spool, c.Transfer = s.store(), s.spool, checkpoint.Transfer{Compression: checkpoint.CompressOff}
	c.SetSeams(nil, 0, 0)
}

// threeParts returns a state whose shard has that many.
func threeParts(seed byte) ([]byte, shard.State) {
	data := make([]byte, 22<<20)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data, shard.State{"w": shard.Rows(shard.Mem(data), 0, len(data))}
}

func (s s3Site) wantRestored(job *checkpoint.Job, seed byte) {
	want, _ := threeParts(seed)
	got, state := threeParts(seed + 1)
	if _, found, err := job.Restore(s.ctx, state); err != nil || !found || !bytes.Equal(got, want) {
		s.t.Fatalf("found %t, or the wrong bytes: %v", found, err)
	}
}

func (s s3Site) wantUnfinished(want int) {
	s.t.Helper()
	page, err := s.server.Client().ListMultipartUploads(s.ctx, &sdk.ListMultipartUploadsInput{Bucket: &s.bucket})
	s.ok(err)
	got := 0
	for _, upload := range page.Uploads {
		if strings.HasPrefix(*upload.Key, s.bucket) { // MinIO lists those of every bucket.
			got++
		}
	}
	if got != want {
		s.t.Fatalf("%d uploads are unfinished, want %d", got, want)
	}
}

// crashBeforeCompleting kills a job that has sent every part of a save.
func (s s3Site) crashBeforeCompleting(seed byte) {
	m, sent := s.launch(1, s.config), make(chan struct{})
	s.InjectFirst(1, s3server.Complete, func(x *s3server.Exchange) *s3server.Reply {
		close(sent)
		<-x.Context().Done()
		return nil
	})
	_, state := threeParts(seed)
	s.ok(second(m.jobs[0].Save(s.ctx, 1, state)))
	<-sent
	m.crash()
	s.wantUnfinished(1)
}

func TestOnS3(t *testing.T) {
	server := s3server.Start(t)
	for name, test := range map[string]func(s3Site){
		"a run goes there and back": func(s s3Site) {
			server.Isolate(s.t)
			roundTrip(s.t, "s3://"+s.bucket+"/run")
		},
		"a salvage sends no part again": func(s s3Site) {
			s.crashBeforeCompleting(1)
			var parts atomic.Int32
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				if x.Op == s3server.Part && !strings.Contains(x.URL.Path, ".probe") {
					parts.Add(1)
				}
				return x.Forward()
			})
			m := s.launch(1, s.config)
			s.wantRestored(m.jobs[0], 1)
			m.close()
			s.wantUnfinished(0)
			if parts.Load() > 0 {
				s.t.Errorf("%d parts were sent again", parts.Load())
			}
		},
		"the upload of a lost node is aborted": func(s s3Site) {
			s.crashBeforeCompleting(1)
			s.spool = s.t.TempDir()
			s.launch(1, s.config).close()
			s.wantUnfinished(0)
		},
		"a save outlasts a 409 for its completion, with a spool or without": func(s s3Site) {
			for seed, spool := range []string{s.spool, ""} {
				s.spool = spool
				m := s.launch(1, s.config)
				m.jobs[0].StartOver()
				s.InjectFirst(1, s3server.Complete, s3server.Refuse(http.StatusConflict, "ConditionalRequestConflict"))
				_, state := threeParts(byte(seed))
				s.ok(second(m.jobs[0].Save(s.ctx, 1, state)))
				m.close()
				s.spool = ""
				m = s.launch(1, s.config)
				s.wantRestored(m.jobs[0], byte(seed))
				m.close()
				s.wantUnfinished(0)
			}
		},
		"an import and a copy outlast it too": func(s s3Site) {
			run, err := checkpoint.OpenRun(s.ctx, s.store(), checkpoint.RunOptions{})
			s.ok(err)
			s.ok(second(run.Import(s.ctx, someWeights(), checkpoint.ImportOptions{Step: 1})))
			s.InjectFirst(1, s3server.Complete, s3server.Refuse(http.StatusConflict, "ConditionalRequestConflict"))
			_, state := threeParts(1)
			s.ok(second(run.Import(s.ctx, state, checkpoint.ImportOptions{Step: 2})))
			s.wantUnfinished(0)

			other, err := checkpoint.OpenRun(s.ctx, s.store().(tier.Nester).Below("other"), checkpoint.RunOptions{})
			s.ok(err)
			var refused atomic.Bool
			s.InjectFirst(2, s3server.Complete, func(x *s3server.Exchange) *s3server.Reply {
				if strings.Contains(x.URL.Path, ".probe") {
					return x.Forward()
				}
				refused.Store(true)
				return s3server.Error(http.StatusConflict, "ConditionalRequestConflict")
			})
			s.ok(second(other.CopyFrom(s.ctx, run, checkpoint.CopyOptions{})))
			s.wantUnfinished(0)
			if !refused.Load() {
				s.t.Error("the copy met no 409")
			}
		},
		"no job starts on a server that ignores conditions": func(s s3Site) {
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				if x.Op == s3server.Complete {
					x.Header.Del("If-None-Match")
				}
				return x.Forward()
			})
			s.all(s.tryLaunch(1, s.config), tier.ErrUnusable, "multipart upload")
			for info := range s.store().List(s.ctx, "") {
				s.t.Errorf("it has left %s", info.Name)
			}
		},
		"a checkpoint that a lifecycle rule has archived is not said to be ready": func(s s3Site) {
			run, err := checkpoint.OpenRun(s.ctx, s.store(), checkpoint.RunOptions{})
			s.ok(err)
			s.ok(second(run.Import(s.ctx, someWeights(), checkpoint.ImportOptions{Step: 1})))
			s.InjectFirst(100, s3server.List, func(x *s3server.Exchange) *s3server.Reply {
				reply := x.Forward()
				reply.Data = bytes.ReplaceAll(reply.Data, []byte("STANDARD"), []byte("GLACIER"))
				return reply
			})
			s.is(second(run.Rehydrate(s.ctx, checkpoint.Latest())), errors.ErrUnsupported, "restore-object", "saves/")
			s.Inject((*s3server.Exchange).Forward)
			s.ok(second(run.Rehydrate(s.ctx, checkpoint.Latest())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(s3Site{newSite(t), server.Proxy(t), t, server, server.Bucket(t), t.TempDir()})
		})
	}
}
