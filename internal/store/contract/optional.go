package contract

import (
	"errors"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

func (s suite) classer() {
	classer, ok := s.store.(tier.Classer)
	if !ok {
		s.Skip("the store has no access tiers")
	}
	data := []byte("data")
	s.create("object", data)
	moveTo := func(class tier.Class) bool {
		err := classer.SetClass(s.Context(), "object", class)
		if errors.Is(err, errors.ErrUnsupported) {
			return false
		}
		s.wantErr("SetClass "+string(class), err, nil)
		return true
	}

	if !moveTo(tier.Cool) {
		s.Skip("the account has no access tiers")
	}
	s.wantErr("SetClass of a missing object", classer.SetClass(s.Context(), "missing", tier.Cool), tier.ErrNotFound)
	s.wantErr("SetClass of a bad name", classer.SetClass(s.Context(), "../up", tier.Cool), tier.ErrBadName)
	for _, class := range []tier.Class{tier.Cool, tier.Cold, tier.Hot} {
		if moveTo(class) {
			if got := s.list("")["object"].Class; got != class {
				s.Errorf("an object moved to %s is listed as %q", class, got)
			}
			s.wantObject("object", data)
		}
	}

	if !moveTo(tier.Archive) {
		return
	}
	if info := s.list("")["object"]; info.Class != tier.Archive || info.Rehydrating {
		s.Errorf("an archived object is listed as %+v", info)
	}
	_, err := s.read("object", 0, -1)
	s.wantErr("Read of an archived object", err, tier.ErrArchived)
	moveTo(tier.Hot)
	moveTo(tier.Hot)
	if !s.list("")["object"].Rehydrating {
		s.wantObject("object", data)
	}
	s.remove("object")
	s.wantList("")
}

func (s suite) clock() {
	clock, ok := s.store.(tier.Clock)
	if !ok {
		s.Skip("the store cannot tell the time")
	}
	s.create("first", nil)
	now, err := clock.Now(s.Context())
	if errors.Is(err, errors.ErrUnsupported) {
		s.Skip("this client cannot read the store's clock")
	}
	s.wantErr("Now", err, nil)
	s.create("second", nil)
	const slack = 2 * time.Second
	infos := s.list("")
	first, second := infos["first"].Modified, infos["second"].Modified
	if len(infos) != 2 || now.Before(first.Add(-slack)) || now.After(second.Add(slack)) {
		s.Errorf("Now gives %s, between the creation of the objects %+v", now, infos)
	}
}

func (s suite) composer() {
	composer, ok := s.store.(tier.Composer)
	if !ok {
		s.Skip("the store has no server-side copy")
	}
	src := suite{T: s.T, store: s.newStore()}
	a, b, tail := random(1, 5000), random(2, 3000), []byte("tail")
	src.create("a", a)
	src.create("dir/b", b)
	spans := []tier.Span{{Name: "a", Off: 100, Len: 2000}, {Name: "dir/b", Len: 3000}, {Name: "a", Len: 1}}
	want := slices.Concat(a[100:2100], b, a[:1], tail)
	compose := func(name string, spans []tier.Span, pace func(int64) error) error {
		return composer.Compose(s.Context(), name, src.store, spans, tail, pace)
	}

	err := compose("copy", spans, nil)
	if errors.Is(err, errors.ErrUnsupported) {
		s.wantNoObject("copy")
		s.Skip("the service cannot read the source by itself")
	}
	s.wantErr("Compose", err, nil)
	s.wantObject("copy", want)
	s.wantErr("second Compose", compose("copy", spans[:1], nil), tier.ErrExists)
	s.wantObject("copy", want)
	s.wantErr("Compose to a bad name", compose("../up", spans, nil), tier.ErrBadName)

	stop := errors.New("stop")
	s.wantErr("Compose with a failing pace", compose("failed", spans, func(int64) error { return stop }), stop)
	for _, span := range []tier.Span{{Name: "missing", Len: 1}, {Name: "a", Off: 6000, Len: 1}} {
		if compose("failed", []tier.Span{spans[0], span}, nil) == nil {
			s.Errorf("Compose from %+v succeeds", span)
		}
	}
	s.wantNoObject("failed")
}
