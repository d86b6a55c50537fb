// Package compat runs the consumer on each Kafka and ZooKeeper release that it
// supports. Run it with "make compat".
package compat
