package contract

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/cairnckpt/cairn/tier"
)

func (s suite) swap(name string, old tier.Version, data string) tier.Version {
	s.Helper()
	buf := []byte(data)
	version, err := s.store.Swap(s.Context(), name, old, buf)
	s.wantErr("Swap "+name, err, nil)
	if version == "" || version == old {
		s.Fatalf("Swap from version %q returns version %q", old, version)
	}
	clear(buf) // it is the caller's again
	return version
}

func (s suite) wantConflict(name string, old tier.Version) {
	s.Helper()
	_, err := s.store.Swap(s.Context(), name, old, []byte("must not land"))
	s.wantErr(fmt.Sprintf("Swap from version %q", old), err, tier.ErrConflict)
}

func (s suite) wantRecord(name string, have tier.Version, want string, wantVersion tier.Version) {
	s.Helper()
	data, version, err := s.store.Load(s.Context(), name, have)
	s.wantErr("Load "+name, err, nil)
	if string(data) != want || version != wantVersion {
		s.Fatalf("Load %s gives %.40q at version %q, want %.40q at %q", name, data, version, want, wantVersion)
	}
	if have == version && data != nil {
		s.Fatalf("Load %s returns data for the version that the caller has", name)
	}
	clear(data) // it is the caller's
}

func (s suite) swapping() {
	for _, name := range []string{"record", "in/a/dir/record"} {
		v1 := s.swap(name, "", "one")
		s.wantRecord(name, "", "one", v1)
		s.wantRecord(name, v1, "", v1)
		s.wantConflict(name, "")
		s.wantRecord(name, "", "one", v1)

		large := string(random(1, 100_000))
		v2 := s.swap(name, v1, large)
		s.wantConflict(name, v1)
		s.wantConflict(name, "")
		s.wantRecord(name, v1, large, v2)

		v3 := s.swap(name, v2, "")
		s.wantRecord(name, v2, "", v3)
		s.wantConflict(name, "")
	}
}

// swapRace has racers create a counter and add to it while they read it.
func (s suite) swapRace() {
	const racers, each = 4, 5
	var wg sync.WaitGroup
	for range racers {
		wg.Go(func() {
			seen := 0
			for wins := 0; wins < each; {
				count, version, err := s.loadCounter()
				if err != nil || count < seen {
					s.Errorf("Load gives %d and %v after the counter was %d", count, err, seen)
					return
				}
				seen = count
				switch _, err := s.store.Swap(s.Context(), "counter", version, []byte(strconv.Itoa(count+1))); {
				case err == nil:
					wins++
					seen++
				case !errors.Is(err, tier.ErrConflict):
					s.Errorf("Swap: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
	if count, _, err := s.loadCounter(); err != nil || count != racers*each {
		s.Errorf("after %d swaps, Load gives %d and %v", racers*each, count, err)
	}
}

func (s suite) loadCounter() (int, tier.Version, error) {
	data, version, err := s.store.Load(s.Context(), "counter", "")
	if errors.Is(err, tier.ErrNotFound) {
		return 0, "", nil
	}
	if err != nil {
		return 0, "", err
	}
	count, err := strconv.Atoi(string(data))
	return count, version, err
}

func (s suite) versionsAreNeverReused() {
	seen := map[tier.Version]bool{}
	for range 3 {
		var version tier.Version
		for range 3 {
			version = s.swap("record", version, "the same data")
			if seen[version] {
				s.Fatalf("version %q came back", version)
			}
			seen[version] = true
		}
		s.remove("record")
	}
}

func (s suite) removeRecord() {
	s.create("dir/object", nil)
	old := s.swap("dir/record", s.swap("dir/record", "", "one"), "two")
	s.remove("dir/object")
	s.remove("dir")
	s.wantRecord("dir/record", "", "two", old)

	s.remove("dir/record")
	for _, have := range []tier.Version{"", old} {
		_, _, err := s.store.Load(s.Context(), "dir/record", have)
		s.wantErr("Load of a removed record", err, tier.ErrNotFound)
	}
	s.wantConflict("dir/record", old)
	s.remove("dir")
	s.wantList("")

	version := s.swap("dir/record", "", "three")
	s.wantConflict("dir/record", old)
	s.wantRecord("dir/record", old, "three", version)
}
