package memstore

import (
	"bytes"
	"maps"
	"slices"
	"time"
)

// Names returns the names of all objects and records, sorted.
func (s *Store) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Get returns a copy of an object or a record, even an archived one. It does
// not count as an access.
func (s *Store) Get(name string) (data []byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, ok := s.objects[name]
	if !ok {
		return nil, false
	}
	return bytes.Clone(o.data), true
}

// Put creates or overwrites an object or a record, which gets a new version.
func (s *Store) Put(name string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(name, bytes.Clone(data))
}

// TrackAccess says whether listings show when each object was last read or,
// failing that, written. At first they do not.
func (s *Store) TrackAccess(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trackAccess = on
}

// SetRehydration sets how long it takes to leave the archive. At first it
// takes no time.
func (s *Store) SetRehydration(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rehydration = d
}

// SetSkew sets how far the store's clock is ahead of its clients'.
func (s *Store) SetSkew(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skew = d
}

// SetLocation sets what String returns. At first that is "memory".
func (s *Store) SetLocation(location string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.location = location
}

// Clone returns a copy of the store as it is at one instant, with the same
// location, settings and access tiers.
func (s *Store) Clone() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := New()
	clone.location, clone.writes, clone.trackAccess, clone.rehydration = s.location, s.writes, s.trackAccess, s.rehydration
	clone.skew = s.skew
	for name, o := range s.objects {
		clone.objects[name] = new(*o)
	}
	for dir, children := range s.dirs {
		clone.dirs[dir] = maps.Clone(children)
	}
	return clone
}
