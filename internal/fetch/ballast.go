package fetch

import (
	"time"

	"github.com/zkconsumer/kafka/internal/fetch/record"
)

const (
	ballastPieces   = 5
	maxBallastBytes = 40 << 20

	// ballastLinger is how long a piece that was dropped stays away, so that
	// making and dropping pieces does not itself keep the collector busy.
	ballastLinger = 250 * time.Millisecond
)

// ballast holds part of the unused budget as memory that is never touched.
//
// Go collects garbage each time the heap has doubled. Fetched bytes are never
// reused, so a consumer that keeps up, and therefore holds little, would collect
// every few megabytes and spend a third of its time on that. With ballast it
// collects as often as one whose budget is in use, and peaks no higher.
type ballast struct {
	pieces  [][]byte
	dropped time.Time
	fetched int64 // since the last piece was made
}

func (b *budget) ballastPiece() int64 {
	return min(b.pool-b.request(), maxBallastBytes) / ballastPieces
}

// ballastFits reports whether the budget has room for so many pieces.
func (b *budget) ballastFits(pieces int) bool { return b.fits(int64(pieces) * b.ballastPiece()) }

// noteFetched adds ballast once enough is being fetched for it to matter.
func (b *budget) noteFetched(bytes int64, now time.Time) {
	w := &b.ballast
	w.fetched += bytes
	if w.fetched >= b.ballastPiece()/4 && len(w.pieces) < ballastPieces &&
		b.ballastFits(len(w.pieces)+1) && now.Sub(w.dropped) > ballastLinger {
		w.pieces, w.fetched = append(w.pieces, record.Buffer(int(b.ballastPiece()))), 0
	}
}

// shedBallast gives way to what streams hold.
func (b *budget) shedBallast() {
	w := &b.ballast
	for n := len(w.pieces); n > 0 && !b.ballastFits(n); n-- {
		w.pieces[n-1] = nil
		w.pieces, w.dropped = w.pieces[:n-1], time.Now()
	}
}
