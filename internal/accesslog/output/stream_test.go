package output

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/accesslog/aggregate"
)

func record(to int64) []byte {
	return aggregate.NewBuilder(time.Minute, 1).AppendRecord(nil, aggregate.Source{Topic: "t", To: to})
}

func TestTwoWritersAndATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.jsonl")
	var writers [2]*Opened
	for i := range writers {
		o, err := Destination{File: path}.Open(t.Context(), nil, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, o.Close()) })
		writers[i] = o
	}
	torn := record(99)[:150]
	require.NoError(t, writers[0].Records.Write(record(20)))
	require.NoError(t, writers[1].Records.Write(torn))
	require.NoError(t, writers[0].Records.Write(record(10)))
	require.NoError(t, writers[0].Records.Sync())

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(record(20))+string(torn)+"\n"+string(record(10)), string(text))
	assert.Equal(t, map[kafka.TopicPartition]int64{{Topic: "t"}: 20}, writers[1].Records.Ends())
}
