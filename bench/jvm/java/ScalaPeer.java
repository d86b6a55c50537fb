import java.util.Collections;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.CountDownLatch;

import kafka.consumer.Consumer;
import kafka.consumer.ConsumerConfig;
import kafka.consumer.ConsumerIterator;
import kafka.javaapi.consumer.ConsumerConnector;
import kafka.message.MessageAndMetadata;

/** Kafka's Scala high-level consumer, with one stream. Its arguments are ZooKeeper and the broker's pid. */
@SuppressWarnings("deprecation")
public final class ScalaPeer {
    private final String zookeeper, brokerPid;
    private ConsumerConnector connector;
    private Thread member;
    private StringJoiner deliveries;

    private ScalaPeer(String[] args) {
        zookeeper = args[0];
        brokerPid = args[1];
    }

    public static void main(String[] args) {
        org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.OFF);
        Harness.serve(new ScalaPeer(args)::answer);
    }

    private String answer(String[] words) throws InterruptedException {
        switch (words[0]) {
            case "drain": return drain(words[1], words[2], Long.parseLong(words[3]));
            case "start": return start(words[1], words[2]);
            case "join": return join(words[1], words[2]);
            case "leave": return leave();
            default: throw new IllegalArgumentException("unknown request " + words[0]);
        }
    }

    private ConsumerIterator<byte[], byte[]> connect(String group, String topic) {
        Properties settings = new Properties();
        settings.put("zookeeper.connect", zookeeper);
        settings.put("group.id", group);
        settings.put("auto.offset.reset", "smallest");
        connector = Consumer.createJavaConsumerConnector(new ConsumerConfig(settings));
        return connector.createMessageStreams(Collections.singletonMap(topic, 1)).get(topic).get(0).iterator();
    }

    /** Reads so many messages, timed from the first. */
    private String drain(String group, String topic, long count) {
        ConsumerIterator<byte[], byte[]> messages = connect(group, topic);
        messages.hasNext();
        Harness.Meter meter = new Harness.Meter(brokerPid);
        long checksum = 0;
        for (long i = 0; i < count; i++) {
            MessageAndMetadata<byte[], byte[]> m = messages.next();
            checksum += Harness.digest(m.partition(), m.offset(), m.key(), m.message());
        }
        String usage = meter.read();
        connector.shutdown();
        return "{" + usage + ",\"Checksum\":" + Long.toUnsignedString(checksum) + "}";
    }

    /** Returns the nanoseconds from creating a consumer to its first message. */
    private String start(String group, String topic) {
        long began = System.nanoTime();
        connect(group, topic).next();
        long took = System.nanoTime() - began;
        connector.shutdown();
        return Long.toString(took);
    }

    /** Starts noting deliveries, and returns at the first. */
    private String join(String group, String topic) throws InterruptedException {
        ConsumerIterator<byte[], byte[]> messages = connect(group, topic);
        CountDownLatch first = new CountDownLatch(1);
        deliveries = new StringJoiner(",", "[", "]");
        member = new Thread(() -> {
            while (messages.hasNext()) {
                MessageAndMetadata<byte[], byte[]> m = messages.next();
                deliveries.add("{\"Partition\":" + m.partition() + ",\"Offset\":" + m.offset() + ",\"At\":" + System.nanoTime() + "}");
                first.countDown();
            }
        });
        member.start();
        first.await();
        return "true";
    }

    private String leave() throws InterruptedException {
        connector.shutdown();
        member.join();
        return deliveries.toString();
    }
}
