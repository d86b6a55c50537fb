module github.com/zkconsumer/kafka/bench

go 1.26.0

replace github.com/zkconsumer/kafka => ..

require (
	github.com/segmentio/kafka-go v0.4.51
	github.com/twmb/franz-go v1.22.5
	github.com/zkconsumer/kafka v0.0.0
)
