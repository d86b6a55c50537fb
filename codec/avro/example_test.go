package avro_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/zkconsumer/kafka/codec"
	"github.com/zkconsumer/kafka/codec/avro"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// The handler is one to give to Consumer.Each or to a Router. It is called
// directly here, with a registry in memory.
func ExampleDecoder() {
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type": "record", "name": "Order", "fields": [
		{"name": "item", "type": "string"},
		{"name": "quantity", "type": "int"}]}`})

	registry, err := sr.NewClient(sr.URLs(server.URL()))
	if err != nil {
		fmt.Println(err)
		return
	}
	type Order struct {
		Item     string `avro:"item"`
		Quantity int    `avro:"quantity"`
	}
	handler := codec.Handle(avro.Decoder[Order](registry), func(_ context.Context, _ zkconsumer.Message, order Order) error {
		fmt.Println(order.Quantity, "of", order.Item)
		return nil
	})

	fmt.Println(handler(context.Background(), zkconsumer.Message{Value: []byte("\x00\x00\x00\x00\x07\x06tea\x04")}))
	// Output:
	// 2 of tea
	// <nil>
}
