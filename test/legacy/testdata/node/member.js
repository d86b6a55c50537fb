'use strict';

// One member of a group, on kafka-node's HighLevelConsumer.
//
// Arguments: ZOOKEEPER GROUP TOPIC... It prints "TOPIC PARTITION OFFSET" for
// each message, fails on the first error, and leaves when its input ends.
const kafka = require('kafka-node');

const [zookeeper, groupId, ...topics] = process.argv.slice(2);
const consumer = new kafka.HighLevelConsumer(
  new kafka.Client(zookeeper),
  topics.map((topic) => ({ topic })),
  { groupId },
);

function fail(error) {
  console.error(error);
  process.exit(1);
}

consumer.on('message', (m) => console.log(m.topic, m.partition, m.offset));
consumer.on('rebalancing', () => console.error(new Date(), 'rebalancing'));
consumer.on('rebalanced', () => console.error(new Date(), 'rebalanced'));
consumer.on('error', fail);

process.stdin.resume().on('end', () => {
  consumer.close(true, (error) => (error ? fail(error) : process.stdout.write('', () => process.exit(0))));
});
