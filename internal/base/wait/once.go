package wait

// Once is like [sync.OnceValues], for a function that waits. Callers who come while it runs
// block on a channel and not on a mutex, which would stop the simulation's clock.
func Once[T any](f func() (T, error)) func() (T, error) {
	first, done := make(chan struct{}, 1), make(chan struct{})
	var value T
	var err error
	return func() (T, error) {
		select {
		case first <- struct{}{}:
			defer close(done)
			value, err = f()
		case <-done:
		}
		return value, err
	}
}
