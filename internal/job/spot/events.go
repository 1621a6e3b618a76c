package spot

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

type event struct {
	EventType string
	Resources []string
	NotBefore string
}

// takesAway reports whether the event ends the processes on vm. A freeze only
// pauses them. Azure's resource names ignore case.
func (e event) takesAway(vm string) bool {
	switch e.EventType {
	case "Preempt", "Terminate", "Redeploy", "Reboot":
		return slices.ContainsFunc(e.Resources, func(name string) bool { return strings.EqualFold(name, vm) })
	}
	return false
}

// parse returns the earliest time, from now on, at which an event of a
// Scheduled Events document may take vm away.
func parse(body []byte, vm string, now time.Time) (deadline time.Time, found bool, err error) {
	var doc struct {
		DocumentIncarnation json.RawMessage
		Events              []event
	}
	if err := json.Unmarshal(body, &doc); err != nil {
		return time.Time{}, false, fmt.Errorf("parse scheduled events: %w", err)
	}
	if doc.DocumentIncarnation == nil && doc.Events == nil {
		return time.Time{}, false, errors.New("the response is not a list of scheduled events")
	}
	for _, e := range doc.Events {
		if !e.takesAway(vm) {
			continue
		}
		// An event that has started has no NotBefore. A time that cannot be parsed
		// counts as now too, since it is no reason to ignore the notice.
		at, err := time.Parse("Mon, 2 Jan 2006 15:04:05 GMT", e.NotBefore)
		if err != nil || at.Before(now) {
			at = now
		}
		if !found || at.Before(deadline) {
			deadline, found = at, true
		}
	}
	return deadline, found, nil
}
