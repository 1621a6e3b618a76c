package main

import (
	"context"
	"errors"
	"os"
	"strings"
)

// setEnvironment makes Go's environment that of the first buffer, in which a zero byte ends each
// variable. Go has a copy from the start of the process, so it would miss the credentials and the
// rank that a program has put in os.environ since.
func (*engine) setEnvironment(_ context.Context, c *call, _ none) (any, error) {
	wanted := map[string]string{}
	for variable := range strings.SplitSeq(string(c.buffers[0]), "\x00") {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			wanted[name] = value
		}
	}
	// Each change is also made to C's environment, which other threads may be reading. So only what
	// differs is changed, and C has that already.
	var err error
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if _, ok := wanted[name]; !ok && name != "" {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range wanted {
		if old, ok := os.LookupEnv(name); !ok || old != value {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return nil, err
}
