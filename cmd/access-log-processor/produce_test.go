//go:build integration

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
)

// noise returns text that compresses to no less than n bytes.
func noise(n int) string {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return hex.EncodeToString(b)
}

func (s *site) topicWithLimit(bytes int) string {
	return s.TopicWith(s.t, devcluster.Topic{Partitions: 1, Config: map[string]string{"max.message.bytes": fmt.Sprint(bytes)}})
}

// values returns all that the site's only partition holds.
func (s *site) values() (values []string) {
	for _, m := range s.Read(s.t, s.topic, 0, int(s.LogEnds(s.t, s.topic)[0])) {
		values = append(values, string(m.Value))
	}
	return values
}

func TestProduceReadsFilesAsUsersSaveThem(t *testing.T) {
	s := newSite(t, 1)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, "c\n\xff\n")
	require.NoError(t, errors.Join(err, w.Close(),
		os.WriteFile(s.path("windows.log"), []byte("\uFEFFa\r\n\r\nb"), 0o600),
		os.WriteFile(s.path("old.log.1"), zipped.Bytes(), 0o600)))
	cmd := s.command("produce", "windows.log", "old.log.1", "-")
	cmd.Stdin = strings.NewReader("d\n")
	_, stderr := s.succeed(cmd)
	assert.Equal(t, "wrote 5 lines to "+s.topic+"\n", stderr)
	assert.Equal(t, []string{"a", "b", "c", "\xff", "d"}, s.values())
}

func TestLongLinesAreNeitherCutNorFatal(t *testing.T) {
	s := newSite(t, 1)
	line := func(path string) string {
		return `::1 - - [17/May/2015:10:05:03 +0000] "GET /` + path + ` HTTP/1.1" 200 5`
	}
	kept := []string{line("a"), line(noise(100_000)), line(strings.Repeat("b", 3<<20)), line("c")}
	cmd := s.command("produce")
	cmd.Stdin = strings.NewReader(strings.Join([]string{kept[0], kept[1], kept[2], line(noise(1_200_000)), kept[3]}, "\n"))
	_, stderr, code := testkit.Run(t, cmd)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "skipped standard input line 4: the line is larger than the topic's max.message.bytes")
	assert.True(t, assert.ObjectsAreEqual(kept, s.values()), "the other lines are stored whole and in order")

	s.drain("--output=out")
	r := s.report("out")
	assert.Equal(t, []uint64{4, 20}, []uint64{r.Requests, r.Bytes})
}

func TestProduceToATopicWithASmallLimit(t *testing.T) {
	s := newSite(t, 1)
	s.topic = s.topicWithLimit(4000)
	s.produce(500)
	s.drain("--output=out")
	s.requireExact("out")
}

func TestProduceDoesNotWaitForTheEndOfAPipe(t *testing.T) {
	s := newSite(t, 1)
	cmd := s.command("produce")
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	p := testkit.Spawn(t, cmd)
	_, err = io.WriteString(input, "first\n")
	require.NoError(t, err)
	assert.Equal(t, "first", string(s.Read(t, s.topic, 0, 1)[0].Value))
	p.Signal(t, os.Interrupt)
	assert.Equal(t, 1, p.Wait(t))
	assert.Contains(t, p.Stderr.String(), "wrote 1 line")
}
