package report

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/accesslog/aggregate"
	"github.com/zkconsumer/kafka/internal/accesslog/parse"
	"github.com/zkconsumer/kafka/internal/accesslog/traffic"
)

func generatedOutput(b *testing.B, config traffic.Config, lines int) string {
	g, parser, builder := traffic.New(config), new(parse.Parser), aggregate.NewBuilder(time.Minute, 1000)
	var (
		out    []byte
		e      parse.Entry
		source = aggregate.Source{Topic: "t"}
	)
	for range lines {
		require.NoError(b, parser.Parse(g.Append(nil), &e))
		builder.Add(&e)
		if source.To++; source.To%aggregate.Stride == 0 || builder.Full() {
			out, source.From = builder.AppendRecord(out, source), source.To
			builder.Reset()
		}
	}
	return string(out)
}

func BenchmarkReport(b *testing.B) {
	for name, config := range map[string]traffic.Config{"typical": {}, "a day late": {Disorder: 24 * time.Hour}} {
		b.Run(name, func(b *testing.B) {
			output := generatedOutput(b, config, 16*aggregate.Stride)
			b.SetBytes(int64(len(output)))
			for b.Loop() {
				r, err := tryBuild(b, Options{}, output)
				require.NoError(b, err)
				require.NoError(b, r.WriteHTML(io.Discard))
			}
		})
	}
}
