package contestant

import (
	"context"

	"github.com/IBM/sarama"
)

func saramaGroup(ctx context.Context, j Job, h Handler) error {
	d, err := j.dialer(h.Fetching)
	if err != nil {
		return err
	}
	config := sarama.NewConfig()
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, d
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup(j.brokers(), j.Group, config)
	if err != nil {
		return err
	}
	defer group.Close()
	for ctx.Err() == nil && err == nil {
		err = group.Consume(ctx, []string{j.Topic.Name}, saramaHandler{h})
	}
	return err
}

type saramaHandler struct{ Handler }

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		h.Take(m.Partition, m.Offset, m.Key, m.Value, len(m.Headers))
		session.MarkMessage(m, "")
	}
	return nil
}
