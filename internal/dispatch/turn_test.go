package dispatch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTurnsShortenSoThatManyLanesAllGetOneSoon(t *testing.T) {
	assert.Equal(t, time.Millisecond, turnLength(64))
	assert.Equal(t, 250*time.Microsecond, turnLength(2000))
	assert.Equal(t, 100*time.Microsecond, turnLength(100_000))
}
