package catalog

import (
	"encoding/json"
	"math"
	"strconv"
)

// Metric is a number that need not be finite. JSON has no such numbers, so they are
// stored as the strings "NaN", "+Inf" and "-Inf".
type Metric float64

// MarshalJSON implements json.Marshaler.
func (m Metric) MarshalJSON() ([]byte, error) {
	text := strconv.FormatFloat(float64(m), 'g', -1, 64)
	if math.IsNaN(float64(m)) || math.IsInf(float64(m), 0) {
		return json.Marshal(text)
	}
	return []byte(text), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Metric) UnmarshalJSON(data []byte) error {
	text := string(data)
	if unquoted, err := strconv.Unquote(text); err == nil {
		text = unquoted
	}
	x, err := strconv.ParseFloat(text, 64)
	*m = Metric(x)
	return err
}

// ConvertMetrics copies metrics from one number type to the other.
func ConvertMetrics[To, From ~float64](metrics map[string]From) map[string]To {
	if len(metrics) == 0 {
		return nil
	}
	out := make(map[string]To, len(metrics))
	for name, x := range metrics {
		out[name] = To(x)
	}
	return out
}
