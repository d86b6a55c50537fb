package aggregate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkconsumer/kafka/internal/accesslog/parse"
	"github.com/zkconsumer/kafka/internal/accesslog/traffic"
)

var source = Source{Group: "g", Topic: "t", Partition: 2, From: 10, To: 10 + Stride, FirstCRC: 7}

func request(seconds int64, path string) *parse.Entry {
	return &parse.Entry{
		Time: seconds, Client: []byte("::1"), Method: []byte("GET"), Path: []byte(path),
		Status: []byte("200"), Bytes: 5, Latency: parse.NoLatency,
	}
}

func roundTrip(t require.TestingT, b *Builder) *Record {
	r, err := Decode(b.AppendRecord(nil, source))
	require.NoError(t, err)
	return r
}

// golden pins version 1 of the format.
const golden = `{"format":"access-log-range","version":1,"group":"g","topic":"t","partition":2,"from":10,"to":16394,"first_crc":7,` +
	`"window_seconds":60,"messages":4,"requests":3,"bytes":15,"rejected":{"empty line":1},"windows":[` +
	`{"start":"1970-01-01T00:01:00Z","requests":2,"bytes":10,"status":{"200":2},"methods":{"GET":2},"paths":{"/b":1},"paths_floor":1,"clients":{"::1":2}},` +
	`{"start":"1970-01-01T00:00:00Z","requests":1,"bytes":5,"status":{"200":1},"methods":{"GET":1},"paths":{"/late":1},"clients":{"::1":1},"latency":{"345":1}}]}`

func TestTheRecordFormat(t *testing.T) {
	b, late := NewBuilder(time.Minute, 1), request(59, "/late")
	late.Latency = time.Millisecond
	b.Add(request(60, "/a"))
	b.Add(late)
	b.Add(request(119, "/b"))
	b.Reject(parse.ErrEmpty)
	assert.Equal(t, golden+"\n", string(b.AppendRecord(nil, source)))

	peeked, ok := PeekSource([]byte(golden))
	assert.True(t, ok)
	assert.Equal(t, source, peeked)
}

func TestBuilderAgreesWithMaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		top := rapid.IntRange(0, 12).Draw(t, "top")
		b := NewBuilder(10*time.Second, top)
		for range 2 { // the second time after a Reset
			want := map[int64]map[string]uint64{}
			for range rapid.IntRange(0, 300).Draw(t, "lines") {
				at, path := rapid.Int64Range(0, 99).Draw(t, "time"), fmt.Sprint(rapid.IntRange(0, 20).Draw(t, "path"))
				b.Add(request(at, path))
				if want[at/10] == nil {
					want[at/10] = map[string]uint64{}
				}
				want[at/10][path]++
			}
			r := roundTrip(t, b)
			require.Len(t, r.Windows, len(want))
			for _, w := range r.Windows {
				paths := want[w.Start.Unix()/10]
				require.Equal(t, total(paths), w.Requests)
				require.Len(t, w.Paths, min(top, len(paths)))
				for path, n := range paths {
					if listed, ok := w.Paths[path]; ok {
						require.Equal(t, n, listed)
						require.GreaterOrEqual(t, n, w.PathsFloor)
					} else {
						require.LessOrEqual(t, n, w.PathsFloor)
					}
				}
			}
			b.Reset()
		}
	})
}

func TestAnyTextGivesAValidRecordThatIsSafeOnATerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })).Draw(t, "path")
		b := NewBuilder(time.Minute, 1)
		b.Add(request(0, path))
		line := bytes.TrimSuffix(b.AppendRecord(nil, source), []byte("\n"))
		require.True(t, utf8.Valid(line))
		require.False(t, bytes.ContainsFunc(line, unicode.IsControl))
		if paths := roundTrip(t, b).Windows[0].Paths; utf8.ValidString(path) {
			require.Equal(t, map[string]uint64{path: 1}, paths)
		}
	})
}

func TestLabels(t *testing.T) {
	b, long := NewBuilder(time.Minute, 10), strings.Repeat("a", maxKey)
	for _, path := range []string{"/\xff", `/\xFF`, long, long + "1", long + "2"} {
		b.Add(request(0, path))
	}
	paths := roundTrip(t, b).Windows[0].Paths
	assert.Len(t, paths, 4)
	assert.EqualValues(t, 2, paths[`/\xFF`])
	assert.EqualValues(t, 1, paths[long])
	assert.Contains(t, fmt.Sprint(paths), "a…[8193 bytes, crc ")
}

func TestARecordNeverOutgrowsAKafkaMessage(t *testing.T) {
	for name, next := range map[string]func(i int) *parse.Entry{
		"a window a line": func(i int) *parse.Entry {
			e := request(int64(i)*60, "/")
			e.Bytes, e.Latency = 1e14-1, time.Hour
			return e
		},
		"long paths and clients of control bytes": func(i int) *parse.Entry {
			e := request(0, fmt.Sprint(i, strings.Repeat("\x01", 2*maxKey)))
			e.Client = e.Path
			return e
		},
	} {
		b := NewBuilder(time.Minute, Stride)
		for i := 0; i < Stride && !b.Full(); i++ {
			b.Add(next(i))
		}
		assert.True(t, b.Full(), name)
		assert.LessOrEqual(t, len(b.AppendRecord(nil, source)), MaxRecordBytes, name)
		assert.Less(t, b.Memory(), 4<<20, name)
	}
}

func TestLatencyQuantilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.SliceOfN(rapid.Int64Range(0, 365*86400e6), 1, 200).Draw(t, "microseconds")
		var merged Latency
		for part := range slices.Chunk(micros, 30) {
			b := NewBuilder(time.Minute, 1)
			for _, us := range part {
				e := request(0, "/")
				e.Latency = time.Duration(us) * time.Microsecond
				b.Add(e)
			}
			var l Latency
			l.Add(roundTrip(t, b).Windows[0].Latency)
			merged.Merge(l)
		}
		slices.Sort(micros)
		require.EqualValues(t, len(micros), merged.Count())
		for _, q := range []float64{0, .5, .99, 1} {
			want := float64(micros[int(q*float64(len(micros)-1))]) / 1e6
			require.InDelta(t, want, merged.Seconds(q), want*0.010001)
		}
	})
}

func TestTheTableOfLatencyBinsAgreesWithTheSketch(t *testing.T) {
	for d := time.Duration(0); d < 3*time.Second; d += 500 * time.Microsecond {
		require.Equal(t, fmt.Sprint(latencyBin(d)), string(latencyKey(d)))
	}
}

func TestRunsOfOneStatusOrMethod(t *testing.T) {
	b := NewBuilder(time.Minute, 1)
	for _, pair := range []string{"200 GET", "200 GET", "404 GET", "200 PUT", "200 GET", "404 PUT", "404 PUT"} {
		e := request(0, "/")
		e.Status, e.Method = []byte(pair[:3]), []byte(pair[4:])
		b.Add(e)
	}
	w := roundTrip(t, b).Windows[0]
	assert.Equal(t, map[string]uint64{"200": 4, "404": 3}, w.Status)
	assert.Equal(t, map[string]uint64{"GET": 4, "PUT": 3}, w.Methods)
}

func TestDecodeRefusesRecordsThatDisagreeWithThemselves(t *testing.T) {
	for _, edit := range [][2]string{
		{`"to":16394`, `"to":10`}, {`"to":16394`, `"to":12`}, {`"from":10`, `"from":-1`}, {`"topic":"t"`, `"topic":""`},
		{`"window_seconds":60`, `"window_seconds":0`}, {`"messages":4`, `"messages":5`}, {`"bytes":15`, `"bytes":16`},
		{`{"200":2}`, `{"200":3}`}, {`{"200":2}`, `{"20":2}`}, {`{"200":2}`, `{"200":18446744073709551615,"404":3}`},
		{`{"/b":1}`, `{"/b":3}`}, {`"345"`, `"999999999"`}, {`1970-01-01T00:00`, `1969-01-01T00:00`}, {`"version":1`, `"version":0`},
	} {
		_, err := Decode([]byte(strings.Replace(golden, edit[0], edit[1], 1)))
		assert.ErrorIs(t, err, ErrAltered, edit[1])
	}
}

func TestALaterVersionIsNamedWhateverItsShape(t *testing.T) {
	_, err := DecodeLine([]byte(`{"format":"access-log-range","version":2,"windows":"other"}` + golden[:50]))
	assert.ErrorIs(t, err, ErrVersion)
}

func TestARecordAfterATornOneIsFound(t *testing.T) {
	for cut := 1; cut < len(golden); cut++ {
		assert.True(t, LooksTorn([]byte(golden[:cut]+"\x00\x00")))
		records, damage := DecodeLine([]byte(golden[:cut] + golden))
		require.Error(t, damage)
		require.Len(t, records, 1, "cut at %d", cut)
	}
	records, damage := DecodeLine([]byte(golden + golden)) // only the line ending was lost
	require.NoError(t, damage)
	assert.Len(t, records, 2)
}

// FuzzDecodeLine checks that an accepted record can be used, and that no damage
// hides the record after it.
func FuzzDecodeLine(f *testing.F) {
	f.Add([]byte(golden))
	f.Add([]byte(golden[:200] + golden))
	f.Fuzz(func(t *testing.T, line []byte) {
		PeekSource(line)
		records, _ := DecodeLine(append(slices.Clip(line), golden...))
		require.NotEmpty(t, records)
		require.Equal(t, source, records[len(records)-1].Source)
		for _, r := range records {
			var l Latency
			var timed uint64
			for _, w := range r.Windows {
				l.Add(w.Latency)
				timed += total(w.Latency)
			}
			require.Equal(t, timed, l.Count())
			again, err := json.Marshal(r)
			require.NoError(t, err)
			_, err = Decode(again)
			require.NoError(t, err)
		}
	})
}

// BenchmarkLine is the work for one line, from its text to its share of a record.
func BenchmarkLine(b *testing.B) {
	for name, config := range map[string]traffic.Config{
		"typical":        {},
		"distinct paths": {DistinctPaths: true},
		"an hour late":   {Disorder: time.Hour},
		"a year late":    {Disorder: 365 * 24 * time.Hour},
	} {
		b.Run(name, func(b *testing.B) {
			g, lines := traffic.New(config), make([][]byte, Stride)
			for i := range lines {
				lines[i] = g.Append(nil)
			}
			parser, builder := new(parse.Parser), NewBuilder(time.Minute, 1000)
			var (
				e       parse.Entry
				record  []byte
				written int
			)
			b.ReportAllocs()
			for i := 1; b.Loop(); i++ {
				if err := parser.Parse(lines[i%Stride], &e); err != nil {
					b.Fatal(err)
				}
				if builder.Add(&e); i%Stride == 0 || builder.Full() {
					record = builder.AppendRecord(record[:0], source)
					written += len(record)
					builder.Reset()
				}
			}
			b.ReportMetric(float64(written)/float64(b.N), "output-B/op")
		})
	}
}
