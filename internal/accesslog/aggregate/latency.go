package aggregate

import (
	"strconv"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
)

const (
	latencyAccuracy = 0.01
	zeroBin         = -1   // under a microsecond
	maxBin          = 1600 // over two years
)

// The error is nil for every accuracy between 0 and 1.
var latencyBins, _ = mapping.NewLogarithmicMapping(latencyAccuracy)

func latencyBin(d time.Duration) int {
	if d < time.Microsecond {
		return zeroBin
	}
	return latencyBins.Index(float64(d) / float64(time.Microsecond))
}

// binKeys has each bin's number as text, and millisecondBins the bins of the
// times that nginx mostly logs, to spare a logarithm for every line.
var binKeys, millisecondBins = func() (keys [maxBin - zeroBin + 1][]byte, bins [2048]int16) {
	for i := range keys {
		keys[i] = strconv.AppendInt(nil, int64(i+zeroBin), 10)
	}
	for ms := range bins {
		bins[ms] = int16(latencyBin(time.Duration(ms) * time.Millisecond))
	}
	return keys, bins
}()

func latencyKey(d time.Duration) []byte {
	if ms := d / time.Millisecond; d%time.Millisecond == 0 && int64(ms) < int64(len(millisecondBins)) {
		return binKeys[millisecondBins[ms]-zeroBin]
	}
	return binKeys[min(latencyBin(d), maxBin)-zeroBin]
}

// Latency merges the latency bins of windows. It is a DDSketch of microseconds:
// bin i holds the values from (101/99)^i up to the next bin, so a quantile is
// within 1% of the true one. The zero value is empty.
type Latency struct {
	sketch *ddsketch.DDSketch
}

// Add merges the bins of one window.
func (l *Latency) Add(bins map[int]uint64) {
	for bin, n := range bins {
		if l.sketch == nil {
			l.sketch = ddsketch.NewDDSketchFromStoreProvider(latencyBins, store.DefaultProvider)
		}
		value := 0.0
		if bin != zeroBin {
			value = latencyBins.Value(bin)
		}
		_ = l.sketch.AddWithCount(value, float64(n)) // fails only for values outside the valid bins
	}
}

// Merge adds other to l.
func (l *Latency) Merge(other Latency) {
	switch {
	case other.sketch == nil:
	case l.sketch == nil:
		l.sketch = other.sketch.Copy()
	default:
		_ = l.sketch.MergeWith(other.sketch) // fails only for another mapping
	}
}

// Count returns the number of requests that had a request time.
func (l Latency) Count() uint64 {
	if l.sketch == nil {
		return 0
	}
	return uint64(l.sketch.GetCount())
}

// Seconds returns quantile q, from 0 to 1, or 0 if l is empty.
func (l Latency) Seconds(q float64) float64 {
	if l.Count() == 0 {
		return 0
	}
	micros, _ := l.sketch.GetValueAtQuantile(q) // fails only if empty
	return micros / 1e6
}
