package wait

import "testing"

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestNotifyWakesAllWhoAskedBeforeIt(t *testing.T) {
	var s Signal
	s.Notify() // with no waiter, it is forgotten
	first, second := s.Next(), s.Next()
	if isClosed(first) {
		t.Error("an earlier Notify woke a waiter")
	}
	s.Notify()
	if later := s.Next(); !isClosed(first) || !isClosed(second) || isClosed(later) {
		t.Errorf("the two waiters are woken: %t, %t; and a later one: %t", isClosed(first), isClosed(second), isClosed(later))
	}
}
