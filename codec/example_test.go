package codec_test

import (
	"context"
	"fmt"

	"github.com/zkconsumer/kafka/codec"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// The handler is one to give to Consumer.Each or to a Router. It is called
// directly here.
func ExampleHandle() {
	type Order struct {
		Item     string `json:"item"`
		Quantity int    `json:"quantity"`
	}
	handler := codec.Handle(codec.JSON[Order](), func(_ context.Context, m zkconsumer.Message, order Order) error {
		fmt.Printf("offset %d: %d of %s\n", m.Offset, order.Quantity, order.Item)
		return nil
	})

	for offset, value := range []string{`{"item":"tea","quantity":2}`, `{"item":`} {
		if err := handler(context.Background(), zkconsumer.Message{Offset: int64(offset), Value: []byte(value)}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// offset 0: 2 of tea
	// codec: decoding JSON: unexpected end of JSON input
}

// The handler is one to give to Consumer.EachBatch.
func ExampleHandleBatch() {
	handler := codec.HandleBatch(codec.JSON[float64](), func(_ context.Context, _ []zkconsumer.Message, readings []float64) error {
		fmt.Println("storing", readings)
		return nil
	})

	fmt.Println(handler(context.Background(), []zkconsumer.Message{{Value: []byte("20.5")}, {Value: []byte("21")}}))
	// Output:
	// storing [20.5 21]
	// <nil>
}
