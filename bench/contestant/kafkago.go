package contestant

import (
	"context"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// kafkaGo commits in the background and for few messages. By default its reader
// would wait for the broker after every one.
func kafkaGo(ctx context.Context, j Job, h Handler) error {
	d, err := j.dialer(h.Fetching)
	if err != nil {
		return err
	}
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: j.brokers(), GroupID: j.Group, Topic: j.Topic.Name,
		Dialer: &kafkago.Dialer{DialFunc: d.DialContext}, CommitInterval: 5 * time.Second,
	})
	defer reader.Close()
	for {
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			h.Take(int32(m.Partition), m.Offset, m.Key, m.Value, len(m.Headers))
			if m.Offset%1000 == 0 {
				err = reader.CommitMessages(ctx, m)
			}
		}
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
	}
}
