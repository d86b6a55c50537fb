package contestant

import (
	"context"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

func franz(ctx context.Context, j Job, h Handler) error {
	d, err := j.dialer(h.Fetching)
	if err != nil {
		return err
	}
	opts := []kgo.Opt{kgo.SeedBrokers(j.brokers()...), kgo.Dialer(d.DialContext), kgo.ConsumerGroup(j.Group), kgo.ConsumeTopics(j.Topic.Name)}
	pooled := j.Client == FranzPooled
	if pooled {
		opts = append(opts, kgo.WithPools(new(franzPools)))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the clean end
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, r := range p.Records {
				h.Take(r.Partition, r.Offset, r.Key, r.Value, len(r.Headers))
				if pooled {
					r.Recycle()
				}
			}
		})
	}
}

// franzPools implements both pools that franz-go asks for.
type franzPools struct {
	records slicePool[kgo.Record]
	bytes   slicePool[byte]
}

var (
	_ kgo.PoolRecords         = (*franzPools)(nil)
	_ kgo.PoolDecompressBytes = (*franzPools)(nil)
)

func (p *franzPools) GetRecords(n int) []kgo.Record { return p.records.get(n) }
func (p *franzPools) PutRecords(s []kgo.Record)     { p.records.put(s) }
func (p *franzPools) PutDecompressBytes(s []byte)   { p.bytes.put(s) }

// GetDecompressBytes suits the benchmark's batches, which hold about 55 KB.
func (p *franzPools) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return p.bytes.get(64 << 10)
}

// slicePool keeps slices by the power of two that their capacity reaches.
type slicePool[T any] [bits.UintSize]sync.Pool

func (p *slicePool[T]) get(n int) []T {
	class := bits.Len(uint(max(n, 1) - 1))
	if s, ok := p[class].Get().(*[]T); ok {
		return (*s)[:0]
	}
	return make([]T, 0, 1<<class)
}

func (p *slicePool[T]) put(s []T) { p[bits.Len(uint(cap(s)))-1].Put(&s) }
