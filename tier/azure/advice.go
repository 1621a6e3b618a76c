package azure

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/tier"
)

// account is what replies have shown of the settings that multiply a job's bill. Reading the
// settings themselves takes rights that a job does not have.
type account struct {
	softDelete, versioning setting
	defaultTier            atomic.Pointer[tier.Class]
}

// setting counts as on once any reply has shown that it is, since not all do: staged blocks
// are deleted for good even on an account with soft delete.
type setting struct{ seen, on atomic.Bool }

func (s *setting) see(on bool) {
	if on {
		s.on.Store(true)
	}
	s.seen.Store(true)
}

func (s *setting) note(topic, off, on, fix string) []advice.Note {
	switch {
	case s.on.Load():
		return []advice.Note{{Topic: topic, Detail: on, Fix: fix}}
	case s.seen.Load():
		return []advice.Note{{Topic: topic, Detail: off}}
	}
	return nil
}

func (a *account) seeDelete(reply http.Header) {
	if permanent, err := strconv.ParseBool(reply.Get("x-ms-delete-type-permanent")); err == nil {
		a.softDelete.see(!permanent)
	}
}

func (a *account) seeListing(page *container.BlobHierarchyListSegment) {
	for _, b := range deref(page).BlobItems {
		if p := b.Properties; p != nil && deref(p.AccessTierInferred) && classOf(deref(p.AccessTier)) != "" {
			a.defaultTier.Store(new(classOf(*p.AccessTier)))
			return
		}
	}
}

// Advice implements [advice.Giver].
func (s *store) Advice() []advice.Note {
	notes := append(s.sasAdvice(), s.tierAdvice()...)
	notes = append(notes, s.account.softDelete.note("soft_delete", "deleted blobs are gone at once",
		"the account has soft delete, so each pruned checkpoint is billed in full until its retention period ends",
		"keep checkpoints in an account without soft delete, or shorten that period")...)
	return append(notes, s.account.versioning.note("versioning", "blobs have no versions",
		"the account has blob versioning, so each pruned checkpoint is billed in full until its versions are deleted",
		"keep checkpoints in an account without versioning, or add a lifecycle rule that deletes old versions and no current blob")...)
}

func (s *store) tierAdvice() []advice.Note {
	note := advice.Note{Topic: "access_tier", Detail: "new blobs are hot"}
	class := deref(s.account.defaultTier.Load())
	switch days := map[tier.Class]int{tier.Cool: 30, tier.Cold: 90}[class]; {
	case s.opts.Hot:
	case class == "":
		return nil
	case days > 0:
		note.Detail = fmt.Sprintf("the account's default tier is %s, so each checkpoint is billed for %d days, however soon it is pruned", class, days)
		note.Fix = "set azure.Options.Hot (--hot for the cairn command), or make the account's default hot"
	}
	return []advice.Note{note}
}

func (s *store) sasAdvice() []advice.Note {
	renewed, since := s.auth.signatures.held()
	expires, fix := sasExpiry(s.auth.sas), "for a job that runs longer, sign in with an identity, or set azure.Options.RenewSAS"
	left, when := time.Until(expires), ""
	switch {
	case !renewed.expires.IsZero():
		expires, fix = renewed.expires, "see why Options.RenewSAS fails, or gives the same SAS again"
		if time.Until(expires) < expires.Sub(since)/4 { // It was due at half.
			when = " and is overdue for renewal"
		}
	case expires.IsZero():
		return nil
	case left < 0:
		when = ", which has passed"
	case left < time.Hour:
		when = ", within an hour"
	case left < 24*time.Hour:
		when = ", within a day"
	case left < 7*24*time.Hour:
		when = ", within a week"
	}
	note := advice.Note{Topic: "sas_expiry", Detail: "the SAS expires at " + expires.UTC().Format(time.RFC3339) + when}
	if when != "" {
		note.Fix = fix
	}
	return []advice.Note{note}
}
