package backoff

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDelayDoublesUpToTheCapWithJitter(t *testing.T) {
	policy := Policy{Initial: time.Second, Max: 10 * time.Second}
	for failures, full := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 5: 10 * time.Second, 1 << 20: 10 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := policy.Delay(failures)
			require.LessOrEqual(t, delay, full)
			require.GreaterOrEqual(t, delay, full*3/4)
			seen[delay] = true
		}
		require.Greater(t, len(seen), 1)
	}
}
