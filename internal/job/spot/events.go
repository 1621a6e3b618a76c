package spot

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Notice is an event that will end the processes on this machine.
type Notice struct {
	Type, ID string
	// Deadline is the earliest time at which it may happen, and is not in the past.
	Deadline time.Time

	started bool
}

func (n Notice) String() string { return fmt.Sprintf("the %s event %.64q", n.Type, n.ID) }

// isOver reports whether a notice that a process finds when it starts has already done its harm.
// An event stays listed for some minutes after the machine has come back from it.
func (n Notice) isOver() bool { return n.started && (n.Type == "Reboot" || n.Type == "Redeploy") }

type event struct {
	EventID   string
	EventType string
	Resources []string
	NotBefore string // empty once it has started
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

// parse returns the events of a Scheduled Events document that take vm away, earliest first.
func parse(body []byte, vm string, now time.Time) ([]Notice, error) {
	var doc struct {
		DocumentIncarnation json.RawMessage
		Events              []event
	}
	if err := json.Unmarshal(body, &doc); err != nil {
		return nil, fmt.Errorf("parse scheduled events: %w", err)
	}
	if doc.DocumentIncarnation == nil && doc.Events == nil {
		return nil, errors.New("the response is not a list of scheduled events")
	}
	var notices []Notice
	for _, e := range doc.Events {
		if !e.takesAway(vm) {
			continue
		}
		// A time that cannot be parsed counts as now, since it is no reason to ignore the notice.
		at, err := time.Parse("Mon, 2 Jan 2006 15:04:05 GMT", e.NotBefore)
		if err != nil || at.Before(now) {
			at = now
		}
		notices = append(notices, Notice{Type: e.EventType, ID: e.EventID, Deadline: at, started: e.NotBefore == ""})
	}
	slices.SortFunc(notices, func(a, b Notice) int { return a.Deadline.Compare(b.Deadline) })
	return notices, nil
}
