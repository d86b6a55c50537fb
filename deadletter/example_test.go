package deadletter_test

import (
	"fmt"
	"log"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/deadletter"
)

// A handler on a dead-letter topic passes its message's key, value and headers
// to Decode, whichever form they are in.
func ExampleDecode() {
	key, value, headers := deadletter.Letter{
		Value: []byte("{broken"), Group: "billing", Attempts: 3, Error: "not JSON",
		Origin: kafka.TopicPartition{Topic: "orders", Partition: 2}, Offset: 41,
	}.Encode(true)

	letter, err := deadletter.Decode(key, value, headers)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s at %d: %s: %s\n", letter.Origin, letter.Offset, letter.Error, letter.Value)
	// Output: orders/2 at 41: not JSON: {broken
}
