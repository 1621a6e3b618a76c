package azure

import (
	"encoding/base64"
	"slices"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func TestAzurite(t *testing.T) {
	az := azurite.Start(t)
	withKey := func(t *testing.T, container string, opts Options) *store {
		opts.Getenv = env{"CONNECTION_STRING": az.ConnectionString()}.get
		return openURL(t, "az://"+container+"/run", opts)
	}

	t.Run("conformance", func(t *testing.T) {
		tiertest.Run(t, func(t *testing.T) tier.Store { return openURL(t, az.URL(t), Options{}) })
	})

	t.Run("every credential reaches the same store", func(t *testing.T) {
		name := az.Container(t)
		const odd = "a b/ü+%20&=#?.shard"
		must(t, withKey(t, name, Options{}).Create(t.Context(), odd, split([]byte("data"), 2)))
		token := az.SAS(t, name, "rl")
		for _, vars := range []env{
			{"ACCOUNT": azurite.Account, "KEY": az.Key, "ENDPOINT": az.Endpoint + "/"},
			{"SAS_TOKEN": "?" + token + "\n", "ENDPOINT": az.Endpoint},
			{"CONNECTION_STRING": `"BlobEndpoint=` + az.Endpoint + ";SharedAccessSignature=" + token + `"`},
		} {
			wantContent(t, openURL(t, "az://"+name+"/run/", Options{Getenv: vars.get}), odd, []byte("data"))
			wantContent(t, openURL(t, az.Endpoint+"/"+name+"/run", Options{Getenv: vars.get}), odd, []byte("data"))
		}
	})

	t.Run("wrong key", func(t *testing.T) {
		key := base64.StdEncoding.EncodeToString([]byte("not the account's key"))
		s := openURL(t, az.Endpoint+"/"+az.Container(t), Options{Getenv: env{"KEY": key}.get})
		for _, err := range everyCall(t.Context(), s) {
			wantErr(t, err, tier.ErrDenied, "AZURE_STORAGE_KEY")
			wantNoSecret(t, err, key)
		}
	})

	t.Run("missing container", func(t *testing.T) {
		for _, err := range everyCall(t.Context(), withKey(t, "absent", Options{})) {
			wantErr(t, err, tier.ErrUnusable, "az storage container create")
		}
	})

	t.Run("create over staged blocks", func(t *testing.T) {
		s := openURL(t, az.URL(t), Options{})
		data := noise(1, 4000)
		for name, size := range map[string]int{"resumed": 4000, "one-part": 10, "empty": 0} {
			wantErr(t, s.Create(t.Context(), name, thenFail(split(data[:2000], 1000))), errProducer)
			must(t, s.Create(t.Context(), name, split(data[:size], 1000)))
			wantContent(t, s, name, data[:size])
		}
	})

	t.Run("staged blocks can be found and removed", func(t *testing.T) {
		s := openURL(t, az.URL(t), Options{})
		unfinished := func(dir string) (names []string) {
			for info, err := range s.WithUnfinished().List(t.Context(), dir) {
				must(t, err)
				names = append(names, info.Name)
			}
			return names
		}
		wantErr(t, s.Create(t.Context(), "d/a", thenFail(split(noise(1, 3), 1))), errProducer)
		if got := slices.Concat(unfinished(""), unfinished("d")); !slices.Equal(got, []string{"d", "a"}) || list(t, s, "") != nil {
			t.Errorf("found %v", got)
		}
		must(t, s.Remove(t.Context(), "d/a"))
		if got := unfinished(""); got != nil {
			t.Errorf("left %v", got)
		}
	})

	t.Run("hot", func(t *testing.T) {
		s := withKey(t, az.Container(t), Options{Hot: true})
		put(t, s, "a", []byte("x"))
		must(t, s.Create(t.Context(), "b", split([]byte("xy"), 1)))
		if got := list(t, s, ""); len(got) != 2 || got[0].Class != tier.Hot || got[1].Class != tier.Hot {
			t.Errorf("listed %v", got)
		}
	})

	t.Run("tags", func(t *testing.T) {
		name := az.Container(t)
		s := withKey(t, name, Options{Tags: map[string]string{"team": "vision-2"}})
		must(t, s.Create(t.Context(), "a", split([]byte("data"), 2)))
		tags, err := az.Client(t, name).NewBlobClient("run/a").GetTags(t.Context(), nil)
		must(t, err)
		if len(tags.BlobTagSet) != 1 || *tags.BlobTagSet[0].Value != "vision-2" {
			t.Errorf("tags = %v", tags.BlobTagSet)
		}
	})

	t.Run("lease and snapshot", func(t *testing.T) {
		name := az.Container(t)
		s, client := withKey(t, name, Options{}), az.Client(t, name)
		for _, name := range []string{"leased", "snapped", "free"} {
			put(t, s, name, []byte("x"))
		}
		holder, err := lease.NewBlobClient(client.NewBlobClient("run/leased"), nil)
		must(t, err)
		_, err = holder.AcquireLease(t.Context(), -1, nil)
		must(t, err)
		_, err = client.NewBlobClient("run/snapped").CreateSnapshot(t.Context(), nil)
		must(t, err)
		wantErr(t, s.Remove(t.Context(), "leased", "free"), tier.ErrProtected, "run/leased")
		wantErr(t, s.Remove(t.Context(), "snapped"), tier.ErrProtected, "run/snapped")
		if left := list(t, s, ""); len(left) != 2 {
			t.Errorf("left %v, want the two protected blobs", left)
		}
	})

	t.Run("archive", func(t *testing.T) {
		s := openURL(t, az.URL(t), Options{})
		put(t, s, "a", []byte("x"))
		must(t, s.SetClass(t.Context(), "a", tier.Archive))
		_, err := read(t.Context(), s, "a", 0, -1)
		wantErr(t, err, tier.ErrArchived)
		must(t, s.SetClass(t.Context(), "a", tier.Cold))
		if class := list(t, s, "")[0].Class; class != tier.Cold {
			t.Errorf("class = %q", class)
		}
	})

	t.Run("compose", func(t *testing.T) {
		own, err := New(az.Client(t, az.Container(t)), "", Options{})
		must(t, err)
		dst, data := openURL(t, az.URL(t), Options{}), noise(1, 5000)
		spans := []tier.Span{{Name: "d/a b", Off: 4000, Len: 1000}, {Name: "d/a b", Len: 10}}
		for name, src := range map[string]tier.Store{"sas": openURL(t, az.URL(t), Options{}), "key": withKey(t, az.Container(t), Options{}), "own": own} {
			put(t, src, "d/a b", data)
			must(t, dst.Compose(t.Context(), name, src, spans, []byte("tail"), nil))
			wantContent(t, dst, name, slices.Concat(data[4000:], data[:10], []byte("tail")))
		}
	})
}
