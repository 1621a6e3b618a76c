//go:build !linux

package main

import (
	"errors"
	"math"
)

const directFlag = 0

func evict(string) error { return errors.New("cold reads can be measured only on Linux") }

func cachedBytes(string) (float64, error) { return math.NaN(), nil }

func cpuSeconds() float64 { return math.NaN() }

func peakResident() int { return 0 }
