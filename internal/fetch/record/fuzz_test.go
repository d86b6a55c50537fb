package record

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka"
)

// FuzzDecoder checks that no bytes make the decoder panic, loop, go backwards,
// or give a result that depends on how it is read.
func FuzzDecoder(f *testing.F) {
	records := valuesAt(2, 3, 70)
	records[1].Key, records[1].Headers = []byte("key"), []kafka.Header{{Key: "h", Value: []byte("v")}, {}}
	for format := range int8(3) {
		for _, c := range compressors {
			f.Add(slices.Concat(build(format, c, records), build(format, c, valuesAt(71))), uint8(3), true)
		}
	}
	f.Fuzz(func(t *testing.T, set []byte, from uint8, reseal bool) {
		set = slices.Clone(set)
		whole := Scan(set).Bytes
		for rest := set[:whole]; reseal && len(rest) > 0; rest = rest[frameSize(rest):] {
			seal(rest[:frameSize(rest)]) // or little would get past the checksum
		}
		decode := func(step, limit int) ([]Record, *Decoder, error) {
			d := newDecoder(set, int64(from), Aborted{ProducerID: -1, FirstOffset: 71})
			d.MaxBatchBytes = 1 << 20
			got, err := drain(d, step, limit)
			return got, d, err
		}
		got, d, err := decode(256, math.MaxInt)
		next := int64(from)
		for _, r := range got {
			require.GreaterOrEqual(t, r.Offset, next)
			next = r.Offset + 1
		}
		require.GreaterOrEqual(t, d.Position(), next)
		requireClipped(t, got)

		again, stepped, stepErr := decode(1, 0)
		Detach(again)
		require.Equal(t, got, again)
		require.Equal(t, d.Position(), stepped.Position())
		require.Equal(t, err == nil, stepErr == nil)
		if err != nil {
			require.True(t, errors.Is(err, ErrCorrupt) || errors.Is(err, ErrTooLarge), err)
			if at := d.Position(); at < math.MaxInt64 {
				require.Greater(t, d.Skip(1000), at)
			}
		}
	})
}
