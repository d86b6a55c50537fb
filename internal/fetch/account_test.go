package fetch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBallastTakesOnlyWhatStreamsLeave(t *testing.T) {
	b, now := newBudget(1<<20), time.Now()
	held := func() int64 { return int64(len(b.ballast.pieces)) * b.ballastPiece() }

	b.noteFetched(100, now)
	assert.Zero(t, held(), "a trickle needs none")
	for range 2 * ballastPieces {
		b.noteFetched(b.total, now)
	}
	assert.Greater(t, held(), b.pool/2)

	for ; b.used <= b.pool; b.used += b.pool / 16 {
		b.shedBallast()
		b.noteFetched(b.total, time.Now().Add(time.Hour))
		assert.LessOrEqual(t, b.used+held(), b.pool)
	}
	assert.Zero(t, held())
}

func TestAWaitingReaderIsAdmittedBeyondTheBudgetOnlyWhenNothingElseCanMove(t *testing.T) {
	const pool, batch = 800, 1000
	for name, test := range map[string]struct {
		used, pinned, ceiling int64
		want                  bool
	}{
		"the pool is empty":                          {0, 0, pool, true},
		"others have much to read":                   {400, 0, pool, false},
		"all that is held is pinned":                 {700, 700, pool, true},
		"more than the pool is pinned":               {900, 900, pool, false},
		"and its holders have been given up on":      {900, 900, 900, true},
		"but another reader is already over the top": {950, 900, 900, false},
	} {
		b := budget{pool: pool, used: test.used, pinned: test.pinned, ceiling: test.ceiling}
		assert.Equal(t, test.want, b.admits(batch), name)
	}
}
